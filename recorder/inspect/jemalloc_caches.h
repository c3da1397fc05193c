// jemalloc's thread caches. A cached block is free to the program, but its slab still marks it as held.
//
// Only a build with statistics lists the caches, so they are found by their shape: among each thread's
// thread-local variables, and in the array of those that the program made with `tcache.create`.
#pragma once

#include "recorder/inspect/jemalloc_extents.h"

namespace heapscape::recorder {

struct JemallocCaches {
    uint64_t count = 0;
    uint64_t blocks = 0;
    Bytes bytes{};
    std::vector<AddressRange> ownExtents{};  // that held nothing but a cache's own lists
};

// Takes the cached blocks, and the blocks in which jemalloc lists them, out of `extents.held`. `threadLocals`
// is the size of all the modules' thread-local variables together.
JemallocCaches subtractJemallocCaches(const ProcessImage& image, const JemallocBases& bases,
                                      Bytes threadLocals, JemallocExtents& extents,
                                      Disagreements& disagreements, StepBudget& budget);

}  // namespace heapscape::recorder
