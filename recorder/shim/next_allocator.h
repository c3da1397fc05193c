// The allocator behind the shim: the one whose malloc the program would have called without us.
// Found on the first call, which comes before any constructor and while there is one thread.
#pragma once

#include <cstddef>

#include "recorder/probe/loader.h"

namespace heapscape::shim {

// The shim has code of its own for two allocators. Known is any other in formats/allocators.h.
enum class Family : uint8_t { Unresolved, Glibc, Jemalloc, Known, Other };

// A function that the allocator lacks is another library's, as it would be without us. Such a block's
// size must not be asked of the allocator.
template <typename Function>
struct Entry {
    Function call;
    bool isOwn;
};

struct NextAllocator {
    Family family;
    bool isShadowed;  // by a malloc in the program itself, which libc and the C++ runtime then build on
    const link_map* object;
    AddressRange code;
    Entry<void* (*)(size_t)> malloc;
    Entry<void (*)(void*)> free;
    Entry<void* (*)(size_t, size_t)> calloc;
    Entry<void* (*)(void*, size_t)> realloc;
    Entry<void* (*)(void*, size_t, size_t)> reallocarray;
    Entry<int (*)(void**, size_t, size_t)> posixMemalign;
    Entry<void* (*)(size_t, size_t)> alignedAlloc;
    Entry<void* (*)(size_t, size_t)> memalign;
    Entry<void* (*)(size_t)> valloc;
    Entry<void* (*)(size_t)> pvalloc;
    Entry<size_t (*)(void*)> usableSize;
    Entry<int (*)(int, int)> mallopt;
    Entry<int (*)(size_t)> trim;
};

[[gnu::visibility("hidden")]] extern NextAllocator nextAllocator;

void resolveNextAllocator();

inline const NextAllocator& next() {
    if (nextAllocator.family == Family::Unresolved) [[unlikely]]
        resolveNextAllocator();
    return nextAllocator;
}

// Whether the address is in the allocator's library or in the shim.
bool isAllocatorCode(uintptr_t pc);

}  // namespace heapscape::shim
