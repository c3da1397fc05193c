// The part of modules.h that does not depend on how the modules are found.

#include <algorithm>

#include "recorder/probe/loader.h"
#include "recorder/probe/modules.h"

namespace heapscape::probe {

std::atomic<uintptr_t> knownCode[kKnownCodeSlots];

namespace {

void findBuildId(uintptr_t notes, const Elf64_Phdr& header, ModuleRecord& record) {
    const size_t alignment = header.p_align == 8 ? 8 : 4;
    const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
    if (!isReadable(notes) || !isReadable(notes + header.p_memsz - 1)) return;
    for (size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= header.p_memsz;) {
        const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes + offset);
        const size_t contents = offset + padded(sizeof note + note.n_namesz);
        offset = contents + padded(note.n_descsz);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" && offset <= header.p_memsz) {
            record.buildIdBytes = std::min<size_t>(note.n_descsz, sizeof record.buildId);
            std::memcpy(record.buildId, reinterpret_cast<const void*>(notes + contents), record.buildIdBytes);
        }
    }
}

}  // namespace

ModuleRecord describeModule(const link_map* object) {
    const AddressRange extent = extentOf(object);
    ModuleRecord record{headOf(RecordKind::ModuleLoaded, 0, object->l_ld == _DYNAMIC ? 1 : 0),
                        object->l_addr,
                        raw(extent.begin),
                        raw(extent.end),
                        0,
                        {}};
    for (const Elf64_Phdr& header : programHeaders(object)) {
        if (header.p_type == PT_NOTE) findBuildId(object->l_addr + header.p_vaddr, header, record);
    }
    return record;
}

void rememberCode(uintptr_t pc) {
    const uintptr_t granule = pc / machine::kProtectionGranule;
    knownCode[granule % kKnownCodeSlots].store(granule, std::memory_order_release);
}

void forgetKnownCode() {
    for (std::atomic<uintptr_t>& slot : knownCode) slot.store(0, std::memory_order_relaxed);
}

}  // namespace heapscape::probe
