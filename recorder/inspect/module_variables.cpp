#include "recorder/inspect/module_variables.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>

#include <algorithm>
#include <deque>

#include "recorder/symbols/module_file.h"

namespace heapscape::recorder {
namespace {

using ElfHandle = std::unique_ptr<Elf, int (*)(Elf*)>;

// Not mapped, since the file may be cut short while it is read.
ElfHandle beginElf(const Descriptor& file) {
    [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
    return {file ? elf_begin(file.get(), ELF_C_READ, nullptr) : nullptr, elf_end};
}

Descriptor installedDebugFile(Elf* elf) {
    const void* id = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    if (size < 2) return {};
    const std::string hex = toHex({static_cast<const uint8_t*>(id), static_cast<size_t>(size)});
    return Descriptor::reading("/usr/lib/debug/.build-id/" + hex.substr(0, 2) + "/" + hex.substr(2) +
                               ".debug");
}

// Nothing unless the mapping is the start of a module that was loaded. A program may map one only to read it.
std::optional<ModuleVariables::Module> moduleLoadedAt(const ProcessImage& image, MemoryReader& memory,
                                                      const ImageMapping& mapping) {
    constexpr unsigned kMostSegments = 64;
    if (!mapping.hasFile || mapping.fileOffset != 0 || !mapping.isPrivate || !mapping.readable) return {};
    const Address begin = mapping.range.begin;
    const auto header = memory.get<Elf64_Ehdr>(begin);
    if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phnum > kMostSegments)
        return {};
    std::optional<uint64_t> bias;
    Address end = begin;
    for (uint64_t i = 0; i < header->e_phnum; ++i) {
        const auto segment = memory.get<Elf64_Phdr>(begin + Bytes{header->e_phoff + i * sizeof(Elf64_Phdr)});
        if (!segment || segment->p_type != PT_LOAD) continue;
        if (!bias) bias = raw(begin) - (segment->p_vaddr - segment->p_offset);
        const Address at{*bias + segment->p_vaddr};
        const ImageMapping* there = image.mappingAt(at);
        if (there == nullptr || ((segment->p_flags & PF_X) != 0 && !there->executable)) return {};
        end = std::max(end, at + Bytes{segment->p_memsz});
    }
    if (!bias || end == begin) return {};
    std::string name = mapping.name.substr(mapping.name.rfind('/') + 1);
    if (constexpr std::string_view kGone = " (deleted)"; name.ends_with(kGone))
        name.resize(name.size() - kGone.size());
    return {{{begin, end}, *bias, name, mapping.name == image.facts().executable}};
}

}  // namespace

struct ModuleVariables::Symbols {
    // Returns whether the file has all its symbols, and not only those that it exports.
    bool addFrom(Elf* elf, uint64_t bias) {
        bool isWhole = false;
        for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
            GElf_Shdr header;
            if (gelf_getshdr(section, &header) == nullptr) continue;
            if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
            isWhole |= header.sh_type == SHT_SYMTAB;
            Elf_Data* data = elf_getdata(section, nullptr);
            GElf_Sym symbol;
            for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
                if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF) continue;
                const char* name = elf_strptr(elf, header.sh_link, symbol.st_name);
                if (name == nullptr || *name == 0 || symbol.st_size == 0) continue;
                const Address at{bias + symbol.st_value};
                variables.push_back(
                    {{at, at + Bytes{symbol.st_size}}, names.emplace_back(name, std::strcspn(name, "@"))});
            }
        }
        return isWhole;
    }

    // Of aliases the shortest stays, as "environ" does of "__environ".
    void sort() {
        std::ranges::sort(variables, {}, [](const Variable& each) {
            return std::tuple(each.range.begin, each.symbol.size(), each.symbol);
        });
        const auto isAlias = [](const Variable& a, const Variable& b) {
            return a.range.begin == b.range.begin;
        };
        variables.erase(std::unique(variables.begin(), variables.end(), isAlias), variables.end());
    }

    std::deque<std::string> names;
    std::vector<Variable> variables;
};

ModuleVariables::ModuleVariables(const ProcessImage& image) : image_(image) {
    MemoryReader memory(image);
    for (const ImageMapping& mapping : image.facts().mappings) {
        if (!modules_.empty() && mapping.range.begin < modules_.back().range.end) continue;
        if (auto module = moduleLoadedAt(image, memory, mapping)) modules_.push_back(std::move(*module));
    }
    symbols_.resize(modules_.size());
}

ModuleVariables::~ModuleVariables() = default;

const ModuleVariables::Module* ModuleVariables::moduleAt(Address address) const {
    const auto found =
        std::ranges::partition_point(modules_, [&](const Module& each) { return each.range.end <= address; });
    return found != modules_.end() && found->range.contains(address) ? &*found : nullptr;
}

const ModuleVariables::Variable* ModuleVariables::variableAt(const Module& module, Address address) const {
    const std::lock_guard guard(mutex_);
    std::unique_ptr<Symbols>& symbols = symbols_[static_cast<size_t>(&module - modules_.data())];
    if (!symbols) {
        symbols = std::make_unique<Symbols>();
        const Descriptor file = image_.openFile(*image_.mappingAt(module.range.begin));
        if (const ElfHandle elf = beginElf(file); elf && !symbols->addFrom(elf.get(), module.bias)) {
            const Descriptor debugFile = installedDebugFile(elf.get());
            if (const ElfHandle debug = beginElf(debugFile)) symbols->addFrom(debug.get(), module.bias);
        }
        symbols->sort();
    }
    const auto after = std::ranges::partition_point(
        symbols->variables, [&](const Variable& each) { return each.range.begin <= address; });
    return after != symbols->variables.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

}  // namespace heapscape::recorder
