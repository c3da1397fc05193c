#include "recorder/probe/loader.h"

#include <sys/auxv.h>

#include <cstring>

#include "recorder/probe/system.h"

namespace heapscape::probe {
namespace {

template <typename Table>
const Table* tableOf(const link_map* object, int64_t tag) {
    return reinterpret_cast<const Table*>(dynamicAddress(object, tag));
}

// Calls visit(index) for each symbol in the name's hash chain, until it returns true.
template <typename Visit>
void visitChain(const link_map* object, const char* name, Visit&& visit) {
    if (const auto* table = tableOf<uint32_t>(object, DT_GNU_HASH)) {
        uint32_t hash = 5381;
        for (; *name != 0; ++name) hash = hash * 33 + static_cast<uint8_t>(*name);
        const uint32_t* buckets = table + 4 + size_t{2} * table[2];
        const uint32_t* chains = buckets + table[0] - table[1];
        uint32_t index = table[0] == 0 ? 0 : buckets[hash % table[0]];
        while (index != 0 && !visit(index) && (chains[index] & 1) == 0) ++index;
    } else if (const auto* oldTable = tableOf<uint32_t>(object, DT_HASH)) {
        for (uint32_t index = 1; index < oldTable[1] && !visit(index);) ++index;
    }
}

}  // namespace

std::span<const Elf64_Phdr> programHeaders(const link_map* object) {
    if (object == firstObject())
        return {reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(object->l_addr);
    if (!isReadable(object->l_addr) || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return {};
    const std::span headers(reinterpret_cast<const Elf64_Phdr*>(object->l_addr + header->e_phoff),
                            header->e_phnum);
    return isReadable(object->l_addr + header->e_phoff + headers.size_bytes() - 1) ? headers
                                                                                   : headers.first(0);
}

AddressRange extentOf(const link_map* object) {
    AddressRange extent;
    // Segments are in order of address.
    for (const Elf64_Phdr& header : programHeaders(object)) {
        if (header.p_type != PT_LOAD) continue;
        const Address begin{object->l_addr + header.p_vaddr};
        extent = {extent.end == Address{} ? begin : extent.begin, begin + Bytes{header.p_memsz}};
    }
    return extent;
}

uintptr_t dynamicValue(const link_map* object, int64_t tag) {
    for (const Elf64_Dyn* entry = object->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

uintptr_t dynamicAddress(const link_map* object, int64_t tag) {
    // The loader adds the bias in place, unless the section is read-only, as the vDSO's is. gVisor's vDSO was
    // linked for the top of the address space, so the comparison is signed.
    const uintptr_t value = dynamicValue(object, tag);
    const bool lacksBias = static_cast<intptr_t>(value) < static_cast<intptr_t>(object->l_addr);
    return value != 0 && lacksBias ? value + object->l_addr : value;
}

void* Definition::address() const {
    if (symbol == nullptr) return nullptr;
    const uintptr_t value = object->l_addr + symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) return reinterpret_cast<void* (*)()>(value)();
    return reinterpret_cast<void*>(value);
}

Definition findIn(const link_map* object, const char* name) {
    constexpr uint16_t kHiddenVersion = 0x8000;
    const auto* symbols = tableOf<Elf64_Sym>(object, DT_SYMTAB);
    const auto* names = tableOf<char>(object, DT_STRTAB);
    const auto* versions = tableOf<uint16_t>(object, DT_VERSYM);
    Definition found;
    visitChain(object, name, [&](uint32_t index) {
        if (symbols[index].st_shndx == SHN_UNDEF || std::strcmp(names + symbols[index].st_name, name) != 0)
            return false;
        found = {object, symbols + index};
        return versions == nullptr || (versions[index] & kHiddenVersion) == 0;
    });
    return found;
}

Definition findFrom(const link_map* object, const char* name) {
    for (; object != nullptr; object = object->l_next) {
        if (const Definition found = findIn(object, name)) return found;
    }
    return {};
}

}  // namespace heapscape::probe
