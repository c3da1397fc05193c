#include "recorder/inspect/loaded_modules.h"

#include <elf.h>

#include <algorithm>

namespace heapscape::recorder {
namespace {

constexpr uint64_t kMostProgramHeaders = 64;
constexpr Bytes kMostThreadLocals{16 << 20};
constexpr Bytes kMostConstantsSearched{512 << 20};
constexpr size_t kLongestConstant = 100;

// Where the module ends, its zeroed variables included.
std::optional<Address> readProgramHeaders(MemoryReader& memory, Address base, ImageModule& module) {
    const std::optional<Elf64_Ehdr> header = memory.get<Elf64_Ehdr>(base);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
    std::optional<uint64_t> bias;
    std::optional<Address> end;
    for (uint64_t i = 0; i < std::min<uint64_t>(header->e_phnum, kMostProgramHeaders); ++i) {
        const auto segment = memory.get<Elf64_Phdr>(base + Bytes{header->e_phoff + i * sizeof(Elf64_Phdr)});
        if (!segment) return std::nullopt;
        if (segment->p_type == PT_TLS)
            module.threadLocals = std::min(Bytes{segment->p_memsz + segment->p_align}, kMostThreadLocals);
        if (segment->p_type != PT_LOAD) continue;
        if (!bias) bias = raw(base) - (segment->p_vaddr - segment->p_offset);
        end = std::max(end.value_or(Address{}), Address{*bias + segment->p_vaddr + segment->p_memsz});
    }
    return end;
}

}  // namespace

std::vector<ImageModule> loadedModules(const ProcessImage& image) {
    const std::vector<ImageMapping>& all = image.facts().mappings;
    MemoryReader memory(image);
    std::vector<ImageModule> modules;
    for (auto first = all.begin(), next = first; first != all.end(); first = next) {
        next = std::find_if(first + 1, all.end(),
                            [&](const ImageMapping& it) { return it.hasFile && it.name != first->name; });
        const auto isVariables = [](const ImageMapping& it) {
            return it.hasFile && it.isPrivate && it.writable;
        };
        if (!first->hasFile || std::none_of(first + 1, next, isVariables)) continue;

        ImageModule module{.path = first->name};
        const std::optional<Address> end = readProgramHeaders(memory, first->range.begin, module);
        for (auto it = first; it != next; ++it) {
            // The kernel may have merged the zeroed variables with whatever lies above them.
            const bool followsVariables =
                it != first && isVariables(it[-1]) && it[-1].range.end == it->range.begin;
            if (!it->hasFile && (end ? it->range.begin >= *end : !followsVariables)) continue;
            if (it->writable) {
                module.variables.push_back(
                    {it->range.begin,
                     it->hasFile ? it->range.end : std::min(it->range.end, end.value_or(it->range.end))});
            } else if (it->hasFile && it->readable) {
                // Constants before code, where they seldom are.
                module.constants.insert(it->executable ? module.constants.end() : module.constants.begin(),
                                        it->range);
            }
        }
        modules.push_back(std::move(module));
    }
    return modules;
}

std::optional<std::string> findConstant(const ProcessImage& image, const ImageModule& module,
                                        std::string_view start,
                                        const std::function<bool(std::string_view)>& accept) {
    constexpr Bytes kStep{64 << 10};
    MemoryReader memory(image);
    Bytes searched{};
    for (const AddressRange range : module.constants) {
        for (Address at = range.begin; at < range.end && searched < kMostConstantsSearched;
             at += kStep, searched += kStep) {
            const std::span<const std::byte> bytes =
                memory.view({at, std::min(at + kStep + Bytes{kLongestConstant}, range.end)});
            if (bytes.empty()) break;
            const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
            for (size_t place = text.find(start); place < raw(kStep); place = text.find(start, place + 1)) {
                std::string_view found = text.substr(place, kLongestConstant);
                found = found.substr(0, found.find('\0'));
                if (accept(found)) return std::string(found);
            }
        }
    }
    return std::nullopt;
}

std::vector<AddressRange> mappedParts(const ProcessImage& image, AddressRange range) {
    const std::vector<ImageMapping>& all = image.facts().mappings;
    std::vector<AddressRange> parts;
    auto mapping = std::ranges::partition_point(
        all, [&](const ImageMapping& it) { return it.range.end <= range.begin; });
    for (; mapping != all.end() && mapping->range.begin < range.end && range.begin < range.end; ++mapping) {
        const AddressRange part{std::max(mapping->range.begin, range.begin),
                                std::min(mapping->range.end, range.end)};
        if (!parts.empty() && parts.back().end == part.begin) {
            parts.back().end = part.end;
        } else {
            parts.push_back(part);
        }
    }
    return parts;
}

}  // namespace heapscape::recorder
