// Wraps the calls that map memory. libc calls itself by other names, so neither its malloc nor the loader
// ever comes this way.

#include <sys/shm.h>
#include <unistd.h>

#include <cstdarg>

#include "recorder/probe/loader.h"
#include "recorder/probe/mapping_calls.h"

namespace heapscape::probe {
namespace {

constinit Original<decltype(&::mmap)> originalMmap("mmap");
constinit Original<decltype(&::munmap)> originalMunmap("munmap");
constinit Original<decltype(&::mremap)> originalMremap("mremap");
constinit Original<decltype(&::brk)> originalBrk("brk");
constinit Original<decltype(&::sbrk)> originalSbrk("sbrk");
constinit Original<decltype(&::shmat)> originalShmat("shmat");
constinit Original<decltype(&::shmdt)> originalShmdt("shmdt");

[[gnu::constructor]] void findOriginals() {
    originalMmap.get();
    originalMunmap.get();
    originalMremap.get();
    originalBrk.get();
    originalSbrk.get();
    originalShmat.get();
    originalShmdt.get();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* mmap(void* hint, size_t size, int protection, int flags, int file, off_t offset) noexcept {
    return forwardMmap(originalMmap.get(), HEAPSCAPE_CALL_SITE(), hint, size, protection, flags, file,
                       offset);
}

void* mmap64(void* hint, size_t size, int protection, int flags, int file, off_t offset) noexcept {
    return forwardMmap(originalMmap.get(), HEAPSCAPE_CALL_SITE(), hint, size, protection, flags, file,
                       offset);
}

int munmap(void* address, size_t size) noexcept {
    reportUnmapping(reinterpret_cast<uintptr_t>(__builtin_return_address(0)), address, size);
    return originalMunmap.get()(address, size);
}

void* mremap(void* old, size_t oldSize, size_t size, int flags, ...) noexcept {
    va_list rest;
    va_start(rest, flags);
    void* target = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
    va_end(rest);
    return forwardMremap(originalMremap.get(), HEAPSCAPE_CALL_SITE(), old, oldSize, size, flags, target);
}

void* sbrk(intptr_t change) noexcept {
    auto* old = static_cast<char*>(originalSbrk.get()(change));
    if (reinterpret_cast<intptr_t>(old) != -1) reportBreak(HEAPSCAPE_CALL_SITE(), old, old + change);
    return old;
}

int brk(void* end) noexcept {
    auto* old = static_cast<char*>(originalSbrk.get()(0));
    const int result = originalBrk.get()(end);
    // The kernel ignores an end below the start of the heap, and libc then reports success.
    if (result == 0) reportBreak(HEAPSCAPE_CALL_SITE(), old, static_cast<char*>(originalSbrk.get()(0)));
    return result;
}

void* shmat(int id, const void* hint, int flags) noexcept {
    void* address = originalShmat.get()(id, hint, flags);
    reportSegment(HEAPSCAPE_CALL_SITE(), id, address);
    return address;
}

int shmdt(const void* address) noexcept {
    reportDetaching(address);
    return originalShmdt.get()(address);
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace heapscape::probe
