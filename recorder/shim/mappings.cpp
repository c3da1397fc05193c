// Turns a foreign allocator's system calls into Map, Unmap and Purge notes. The program's own calls, and
// every result and errno, pass through untouched. glibc's calls never come this way; see glibc.h.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdarg>

#include "recorder/shim/forward.h"

namespace heapscape::shim {
namespace {

constinit probe::Original<decltype(&::mmap)> originalMmap("mmap");
constinit probe::Original<decltype(&::munmap)> originalMunmap("munmap");
constinit probe::Original<decltype(&::mremap)> originalMremap("mremap");
constinit probe::Original<decltype(&::madvise)> originalMadvise("madvise");
constinit probe::Original<decltype(&::sbrk)> originalSbrk("sbrk");

[[gnu::constructor]] void findOriginals() {
    originalMmap.get();
    originalMunmap.get();
    originalMremap.get();
    originalMadvise.get();
    originalSbrk.get();
}

void noteIfAllocator(const void* caller, NoteKind kind, const void* address, size_t size,
                     uint64_t value = 0) {
    if (next().family == Family::Glibc || size == 0) return;
    if (thread.depth != 0 || isAllocatorCode(reinterpret_cast<uintptr_t>(caller))) {
        probe::note(kind, ArenaId::None, address, size, value);
    }
}

void* forwardMmap(const void* caller, void* hint, size_t size, int protection, int flags, int file,
                  off_t offset) {
    void* address = originalMmap.get()(hint, size, protection, flags, file, offset);
    // Mapping over a range of one's own is a way to drop its pages.
    const NoteKind kind = (flags & MAP_FIXED) != 0 ? NoteKind::Purge : NoteKind::Map;
    if (address != MAP_FAILED && (flags & MAP_ANONYMOUS) != 0) noteIfAllocator(caller, kind, address, size);
    return address;
}

}  // namespace

extern "C" {

HEAPSCAPE_EXPORT void* mmap(void* hint, size_t size, int protection, int flags, int file,
                            off_t offset) noexcept {
    return forwardMmap(__builtin_return_address(0), hint, size, protection, flags, file, offset);
}

HEAPSCAPE_EXPORT void* mmap64(void* hint, size_t size, int protection, int flags, int file,
                              off_t offset) noexcept {
    return forwardMmap(__builtin_return_address(0), hint, size, protection, flags, file, offset);
}

HEAPSCAPE_EXPORT int munmap(void* address, size_t size) noexcept {
    // Noted first, or another thread's Map of the same range could come ahead of it.
    noteIfAllocator(__builtin_return_address(0), NoteKind::Unmap, address, size);
    return originalMunmap.get()(address, size);
}

HEAPSCAPE_EXPORT void* mremap(void* old, size_t oldSize, size_t size, int flags, ...) noexcept {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    void* address = originalMremap.get()(old, oldSize, size, flags, target);
    if (address != MAP_FAILED) {
        noteIfAllocator(__builtin_return_address(0), NoteKind::Unmap, old, oldSize);
        noteIfAllocator(__builtin_return_address(0), NoteKind::Map, address, size);
    }
    return address;
}

HEAPSCAPE_EXPORT int madvise(void* address, size_t size, int advice) noexcept {
    const int result = originalMadvise.get()(address, size, advice);
    if (result == 0 && (advice == MADV_DONTNEED || advice == MADV_FREE)) {
        noteIfAllocator(__builtin_return_address(0), NoteKind::Purge, address, size,
                        advice == MADV_FREE ? 1 : 0);
    }
    return result;
}

HEAPSCAPE_EXPORT void* sbrk(intptr_t change) noexcept {
    auto* old = static_cast<char*>(originalSbrk.get()(change));
    if (reinterpret_cast<intptr_t>(old) == -1) return old;
    const auto size = static_cast<size_t>(change < 0 ? -change : change);
    noteIfAllocator(__builtin_return_address(0), change < 0 ? NoteKind::Unmap : NoteKind::Map,
                    change < 0 ? old + change : old, size);
    return old;
}

}  // extern "C"
}  // namespace heapscape::shim
