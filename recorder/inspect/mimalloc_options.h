// What mimalloc's module tells of its release and of the options in force.
#pragma once

#include "recorder/inspect/found_heap.h"
#include "recorder/inspect/loaded_modules.h"

namespace heapscape::recorder {

// Sets the heap's version and options, as far as they can be told.
void describeMimalloc(const ProcessImage& image, const ImageModule& module, FoundHeap& heap);

}  // namespace heapscape::recorder
