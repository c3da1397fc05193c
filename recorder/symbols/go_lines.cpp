#include "recorder/symbols/go_lines.h"

#include <gelf.h>

#include <cstring>

namespace heapscape::recorder {
namespace {

// In the header.
constexpr uint64_t kGoInstructionUnit = 6;
constexpr uint64_t kGoFunctionCount = 8;
constexpr uint64_t kGoFirstPart = 32;
// In a function's description.
constexpr uint64_t kGoName = 4;
constexpr uint64_t kGoFileTable = 20;
constexpr uint64_t kGoLineTable = 24;
constexpr uint64_t kGoUnit = 32;

// The magic number of Go 1.18 or 1.20, two zeros, the unit of instructions, and the size of a pointer.
bool isGoHeader(const uint8_t* bytes) {
    return (bytes[0] == 0xf0 || bytes[0] == 0xf1) && std::memcmp(bytes + 1, "\xff\xff\xff\0", 5) == 0 &&
           bytes[kGoInstructionUnit] != 0 && bytes[7] == sizeof(uint64_t);
}

// An external linker may have merged the table's section into that of other relocated constants.
std::span<const uint8_t> findGoTable(const ModuleFile& file) {
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(
        elf_begin(file.descriptor().get(), ELF_C_READ, nullptr), elf_end);
    size_t names = 0;
    if (!elf || elf_getshdrstrndx(elf.get(), &names) != 0) return {};
    GElf_Shdr header;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
        const char* text = gelf_getshdr(section, &header) != nullptr
                               ? elf_strptr(elf.get(), names, header.sh_name)
                               : nullptr;
        const std::string_view name = text != nullptr ? text : "";
        if (!name.ends_with(".gopclntab") && name != ".data.rel.ro") continue;
        const std::span<const uint8_t> bytes = file.bytesAt(header.sh_addr);
        for (size_t place = 0; place + kGoFirstPart <= std::min<uint64_t>(bytes.size(), header.sh_size);
             place += sizeof(uint32_t)) {
            if (isGoHeader(&bytes[place])) return bytes.subspan(place);
        }
    }
    return {};
}

}  // namespace

// The header's own address for the code is left to the loader, or out, so it is worked out from an export.
GoLines::GoLines(const ModuleFile& file) : table_(findGoTable(file)) {
    functions_ = std::min<uint64_t>(numberAt<uint64_t>(kGoFunctionCount), table_.size() / sizeof(uint64_t));
    for (uint64_t index = 0; index < functions_ && !text_; ++index) {
        if (nameOf(functionAt(index)) == kGoExport)
            text_ = file.runtimes().goExport.value_or(0) - entryOf(index);
    }
}

template <typename Number>
Number GoLines::numberAt(uint64_t place) const {
    Number number = 0;
    if (place < table_.size() && table_.size() - place >= sizeof number)
        std::memcpy(&number, &table_[place], sizeof number);
    return number;
}

uint64_t GoLines::placeOf(Part part) const {
    return numberAt<uint64_t>(kGoFirstPart + part * sizeof(uint64_t));
}

std::string_view GoLines::textAt(uint64_t place) const {
    constexpr size_t kLongestText = 4096;
    if (place >= table_.size()) return {};
    const auto* text = reinterpret_cast<const char*>(&table_[place]);
    return {text, strnlen(text, std::min(table_.size() - place, kLongestText))};
}

uint32_t GoLines::entryOf(uint64_t index) const {
    return numberAt<uint32_t>(placeOf(kFunctions) + index * sizeof(uint64_t));
}

uint64_t GoLines::functionAt(uint64_t index) const {
    return placeOf(kFunctions) +
           numberAt<uint32_t>(placeOf(kFunctions) + index * sizeof(uint64_t) + sizeof(uint32_t));
}

std::string_view GoLines::nameOf(uint64_t function) const {
    return textAt(placeOf(kNames) + numberAt<uint32_t>(function + kGoName));
}

// A table is pairs of a change of value and the length of code for which that holds. Values begin at -1.
std::optional<uint32_t> GoLines::valueAt(uint32_t table, uint64_t distance) const {
    uint64_t place = placeOf(kValues) + table;
    const auto next = [&] {
        uint32_t number = 0;
        for (unsigned shift = 0; shift < 32; shift += 7) {
            const auto byte = numberAt<uint8_t>(place++);
            number |= (byte & 0x7fU) << shift;
            if (byte < 0x80) break;
        }
        return number;
    };
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; table != 0;) {
        const uint32_t change = next();
        const uint32_t length = next();
        if (length == 0 || (change == 0 && end != 0)) break;
        value += (change & 1) != 0 ? ~(change >> 1) : change >> 1;
        end += uint64_t{length} * numberAt<uint8_t>(kGoInstructionUnit);
        if (distance < end) return value != UINT32_MAX ? std::optional(value) : std::nullopt;
    }
    return std::nullopt;
}

std::optional<SourceLine> GoLines::lineAt(uint64_t offset) const {
    if (!text_ || offset - *text_ >= entryOf(functions_)) return std::nullopt;
    const uint64_t place = offset - *text_;
    uint64_t index = 0;
    for (uint64_t end = functions_; end - index > 1;) {
        const uint64_t middle = index + (end - index) / 2;
        (entryOf(middle) <= place ? index : end) = middle;
    }
    const uint64_t function = functionAt(index);
    const auto file = valueAt(numberAt<uint32_t>(function + kGoFileTable), place - entryOf(index));
    const auto line = valueAt(numberAt<uint32_t>(function + kGoLineTable), place - entryOf(index));
    if (!file || !line) return std::nullopt;
    const uint64_t entry = uint64_t{numberAt<uint32_t>(function + kGoUnit)} + *file;
    const auto path = numberAt<uint32_t>(placeOf(kUnits) + entry * sizeof(uint32_t));
    return SourceLine{std::string(nameOf(function)), std::string(textAt(placeOf(kFiles) + path)), *line};
}

}  // namespace heapscape::recorder
