#include "recorder/shim/forward.h"

namespace heapscape::shim {

__thread ThreadState thread;

void* finishAllocation(void* block, size_t size, Particulars particulars, uintptr_t pc, uintptr_t sp,
                       uintptr_t fp) {
    probe::allocated(describe(particulars.with(size), block), {pc, sp, fp});
    return block;
}

void prepareRelease(Op op, void* block, bool isRecorded) {
    if (!isRecorded) probe::recordRelease(op, block);
    if (hasOwnMapping(block)) glibc::noteOwnMapping(NoteKind::Unmap, block);
}

}  // namespace heapscape::shim
