// An arena's figures, in bytes and counts. They are read on demand, one lock at a time, so the fast
// paths count nothing; a block in a thread's cache counts as allocated.
#pragma once

#include "allocator/common/heap.h"

namespace heapscape::allocator {

struct Statistics {
    size_t smallAllocated = 0;
    size_t largeAllocated = 0;  // huge blocks included
    size_t active = 0;
    size_t dirty = 0;
    size_t metadata = 0;
    size_t mapped = 0;
    size_t unmapped = 0;
    size_t purged = 0;
    size_t threads = 0;
    size_t maps = 0;
    size_t unmaps = 0;
    size_t purges = 0;
    size_t fills = 0;
    size_t flushes = 0;
    size_t lockWaits = 0;

    size_t allocated() const { return smallAllocated + largeAllocated; }
    size_t resident() const { return active + dirty + metadata; }  // at most: some may be untouched
};

Statistics statisticsOf(Arena& arena);

}  // namespace heapscape::allocator
