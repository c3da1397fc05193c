// The walker of jemalloc 5.1 to 5.4, shared or linked in. It reads only jemalloc's tables and never a block:
// the base blocks lead to the radix tree, that to the extents and their bitmaps, and the thread caches are
// subtracted. Regions are all the extents, whether active, dirty, muzzy or retained.
#pragma once

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

std::optional<FoundHeap> walkJemalloc(const ProcessImage& image);

}  // namespace heapscape::recorder
