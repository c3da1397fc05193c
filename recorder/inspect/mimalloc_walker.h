// The walker of mimalloc 2 and 3, shared or linked in. A page's blocks are those that it has made, less those
// on its three free lists, which must add up to its own count. An aligned block is found whole, although the
// program's pointer lies inside it.
#pragma once

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

std::optional<FoundHeap> walkMimalloc(const ProcessImage& image);

}  // namespace heapscape::recorder
