#include "recorder/inspect/mimalloc_options.h"

#include <fmt/format.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <memory>

#include "formats/allocators.h"

namespace heapscape::recorder {
namespace {

// An entry of the global table of options.
struct MimallocOption {
    int64_t value;
    uint32_t state;  // 0 until the environment has been read
    uint32_t index;
    Address name;
    Address formerName;
};
constexpr uint32_t kIndexOfVerbose = 2;

std::string optionName(MemoryReader& memory, Address at) {
    std::string name;
    for (char next = 0; name.size() < 64 && (next = memory.get<char>(at).value_or(0)) != 0; at += Bytes{1})
        name += next;
    return name;
}

std::map<std::string, std::string> readOptionTable(const ProcessImage& image, const ImageModule& module) {
    MemoryReader variables(image);
    MemoryReader memory(image);
    std::map<std::string, std::string> options;
    for (const AddressRange range : module.variables) {
        variables.forEachWord(range, [&](Address at, uint64_t value) {
            if (value >> 32 != kIndexOfVerbose || !options.empty() ||
                optionName(memory, memory.pointer(at + Bytes{8}).value_or(Address{})) != "verbose")
                return;
            at = at - Bytes{offsetof(MimallocOption, state)};
            for (uint32_t index = kIndexOfVerbose; index < 256;
                 ++index, at += Bytes{sizeof(MimallocOption)}) {
                const std::optional<MimallocOption> option = memory.get<MimallocOption>(at);
                if (!option || option->index != index) break;
                if (option->state != 0)
                    options[optionName(memory, option->name)] = std::to_string(option->value);
            }
        });
    }
    return options;
}

// mi_version() only returns a constant: with `mov eax, N` on x86-64, and `mov w0, N` on AArch64.
std::optional<uint32_t> constantReturnedBy(std::span<const uint8_t> code) {
    for (size_t at = 0; at + 5 <= code.size(); ++at) {
        uint32_t word = 0;
        std::memcpy(&word, &code[at + 1], 4);
        if (code[at] == 0xb8 && word <= UINT16_MAX) return word;
        std::memcpy(&word, &code[at], 4);
        if (at % 4 == 0 && (word & 0xffe0001f) == 0x52800000) return word >> 5 & 0xffff;
    }
    return std::nullopt;
}

std::optional<uint32_t> versionNumberIn(const Descriptor& file) {
    [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file.get(), ELF_C_READ, nullptr), elf_end);
    GElf_Shdr header;
    for (Elf_Scn* section = nullptr; elf && (section = elf_nextscn(elf.get(), section)) != nullptr;) {
        if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
        Elf_Data* data = elf_getdata(section, nullptr);
        GElf_Sym symbol;
        for (int i = 0; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
            const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
            if (name == nullptr || std::string_view(name) != "mi_version" || symbol.st_shndx == SHN_UNDEF)
                continue;
            std::array<uint8_t, 16> code{};
            if (gelf_getshdr(elf_getscn(elf.get(), symbol.st_shndx), &header) == nullptr ||
                pread(file.get(), code.data(), code.size(),
                      static_cast<off_t>(symbol.st_value - header.sh_addr + header.sh_offset)) <= 0)
                return std::nullopt;
            return constantReturnedBy(code);
        }
    }
    return std::nullopt;
}

}  // namespace

void describeMimalloc(const ProcessImage& image, const ImageModule& module, FoundHeap& heap) {
    const std::map<std::string, std::string> all = readOptionTable(image, module);
    for (const AllocatorOption& option : knownAllocator("mimalloc")->options) {
        if (const auto found = all.find(option.name); found != all.end()) heap.options.insert(*found);
    }
    const ImageMapping* mapping = image.mappingAt(module.variables.front().begin);
    if (const std::optional<uint32_t> number = versionNumberIn(image.openFile(*mapping))) {
        // 209, 3208 or 30401.
        const uint32_t patches = *number < 1000 ? 10 : 100;
        const uint32_t minors = *number < 10000 ? 10 : 100;
        heap.version = fmt::format("{}.{}.{}", *number / patches / minors, *number / patches % minors,
                                   *number % patches);
    } else if (all.contains("decommit_delay")) {
        // An unknown version would be taken for the newest, whose options have other names.
        heap.version = "2";
    }
}

}  // namespace heapscape::recorder
