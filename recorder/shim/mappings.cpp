// Tells the probe which mapping calls are the foreign allocator's, and turns its madvise into Purge notes.
// glibc's calls never come this way; see glibc.h.

#include <sys/mman.h>

#include "recorder/shim/forward.h"

namespace heapscape::probe {

Mapper mapperAt(uintptr_t caller) {
    if (shim::next().family == shim::Family::Glibc) return Mapper::Program;
    shim::thread.hasMapped |= shim::thread.depth != 0 && !regions.isWhole();
    if (shim::thread.depth != 0 || shim::isAllocatorCode(caller)) return Mapper::SilentAllocator;
    // tbb's malloc is in a proxy, and the library behind that also maps when it starts and when a thread
    // ends.
    const link_map* object = findIn(shim::next().object, "__TBB_malloc_proxy") ? objectAt(caller) : nullptr;
    return object != nullptr && findIn(object, "scalable_malloc") ? Mapper::SilentAllocator : Mapper::Program;
}

void programMovedBreak(void* from, void* to) {
    if (shim::next().family == shim::Family::Glibc) shim::glibc::skipBreak(from, to);
}

}  // namespace heapscape::probe

namespace heapscape::shim {
namespace {

constinit probe::Original<decltype(&::madvise)> originalMadvise("madvise");

[[gnu::constructor]] void findOriginal() {
    originalMadvise.get();
}

}  // namespace

extern "C" HEAPSCAPE_EXPORT int madvise(void* address, size_t size, int advice) noexcept {
    const int result = originalMadvise.get()(address, size, advice);
    if (result == 0 && size != 0 && (advice == MADV_DONTNEED || advice == MADV_FREE) &&
        probe::mapperAt(reinterpret_cast<uintptr_t>(__builtin_return_address(0))) != probe::Mapper::Program) {
        probe::note(NoteKind::Purge, ArenaId::None, address, size, advice == MADV_FREE ? 1 : 0);
    }
    return result;
}

}  // namespace heapscape::shim
