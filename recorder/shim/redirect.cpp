#include "recorder/shim/redirect.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstring>

#include "recorder/probe/system.h"

namespace heapscape::shim {
namespace {

using namespace probe;

int protectionAt(const link_map* object, uintptr_t address, uintptr_t pageMask) {
    int protection = PROT_READ | PROT_WRITE;
    for (const Elf64_Phdr& header : programHeaders(object)) {
        const uintptr_t begin = object->l_addr + header.p_vaddr;
        const uintptr_t end = begin + header.p_memsz;
        // The loader protects only the whole pages of this segment.
        if (header.p_type == PT_GNU_RELRO && address >= (begin & pageMask) && address < (end & pageMask))
            return PROT_READ;
        if (header.p_type == PT_LOAD && address >= begin && address < end) {
            protection = PROT_READ | ((header.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                         ((header.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
        }
    }
    return protection;
}

void overwrite(const link_map* object, uintptr_t address, uintptr_t value) {
    const uintptr_t pageSize = getauxval(AT_PAGESZ);
    const uintptr_t page = address & ~(pageSize - 1);
    const int protection = protectionAt(object, address, ~(pageSize - 1));
    if (systemCall(SYS_mprotect, page, pageSize, protection | PROT_WRITE) != 0) return;
    *reinterpret_cast<uintptr_t*>(address) = value;
    systemCall(SYS_mprotect, page, pageSize, protection);
}

// A slot that is still unbound is left to the loader, which will find the changed symbol.
void rebind(const link_map* user, int64_t tableTag, int64_t sizeTag, uintptr_t from, uintptr_t to) {
    const std::span relocations(reinterpret_cast<const Elf64_Rela*>(dynamicAddress(user, tableTag)),
                                dynamicValue(user, sizeTag) / sizeof(Elf64_Rela));
    // Relative relocations come first, name no symbol, and can number millions.
    for (const Elf64_Rela& relocation :
         relocations.subspan(tableTag == DT_RELA ? dynamicValue(user, DT_RELACOUNT) : 0)) {
        const uintptr_t slot = user->l_addr + relocation.r_offset;
        if (ELF64_R_SYM(relocation.r_info) != 0 && slot % sizeof slot == 0 &&
            *reinterpret_cast<const uintptr_t*>(slot) == from) {
            overwrite(user, slot, to);
        }
    }
}

}  // namespace

void* redirect(const link_map* object, const char* name, void* wrapper) {
    const Definition definition = findIn(object, name);
    if (!definition || ELF64_ST_TYPE(definition.symbol->st_info) != STT_FUNC) return nullptr;
    void* const original = definition.address();
    const auto from = reinterpret_cast<uintptr_t>(original);
    const auto to = reinterpret_cast<uintptr_t>(wrapper);
    overwrite(object, reinterpret_cast<uintptr_t>(&definition.symbol->st_value), to - object->l_addr);
    for (const link_map* user = firstObject(); user != nullptr; user = user->l_next) {
        if (user == object) continue;
        rebind(user, DT_RELA, DT_RELASZ, from, to);
        rebind(user, DT_JMPREL, DT_PLTRELSZ, from, to);
    }
    return original;
}

}  // namespace heapscape::shim
