// Tells the probe which mapping calls are the foreign allocator's, and turns its madvise into Purge notes.
// glibc's calls never come this way; see glibc.h.

#include <sys/mman.h>
#include <unistd.h>

#include "recorder/probe/mapping_calls.h"
#include "recorder/shim/forward.h"
#include "recorder/shim/linked_allocators.h"

namespace heapscape::probe {

Mapper mapperAt(uintptr_t caller) {
    if (const std::optional<HeapNumber> heap = shim::linkedHeapAt(caller))
        return onHeap(*heap, Mapper::SilentAllocator);
    if (shim::next().family == shim::Family::Glibc) return Mapper::Program;
    shim::thread.hasMapped |= shim::thread.depth != 0 && !regions.isWhole();
    if (shim::thread.depth != 0 || shim::isAllocatorCode(caller)) return Mapper::SilentAllocator;
    // tbb's malloc is in a proxy, and the library behind that also maps when it starts and when a thread
    // ends.
    const link_map* object = findIn(shim::next().object, "__TBB_malloc_proxy") ? objectAt(caller) : nullptr;
    return object != nullptr && findIn(object, "scalable_malloc") ? Mapper::SilentAllocator : Mapper::Program;
}

void programMovedBreak(void* from, void* to) {
    shim::next();
    shim::glibc::skipBreak(from, to);
}

}  // namespace heapscape::probe

namespace heapscape::shim {
namespace {

constinit probe::Original<decltype(&::madvise)> originalMadvise("madvise");
constinit probe::Original<decltype(&::sbrk)> originalInnerSbrk("__sbrk");

[[gnu::constructor]] void findOriginal() {
    originalMadvise.get();
    originalInnerSbrk.get();
}

}  // namespace

// A linked-in tcmalloc has its own sbrk, which comes before ours and ends here.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" HEAPSCAPE_EXPORT void* __sbrk(intptr_t change) noexcept {
    const probe::CallSite site = HEAPSCAPE_CALL_SITE();
    auto* old = static_cast<char*>(originalInnerSbrk.get()(change));
    if (reinterpret_cast<intptr_t>(old) != -1 && linkedHeapAt(site.pc))
        probe::reportBreak(site, old, old + change);
    return old;
}

extern "C" HEAPSCAPE_EXPORT int madvise(void* address, size_t size, int advice) noexcept {
    const int result = originalMadvise.get()(address, size, advice);
    if (result != 0 || size == 0 || (advice != MADV_DONTNEED && advice != MADV_FREE)) return result;
    const probe::Mapper mapper = probe::mapperAt(reinterpret_cast<uintptr_t>(__builtin_return_address(0)));
    if (mapper != probe::Mapper::Program) {
        probe::note(onHeap(heapIn(mapper), NoteKind::Purge), ArenaId::None, address, size,
                    advice == MADV_FREE ? 1 : 0);
    }
    return result;
}

}  // namespace heapscape::shim
