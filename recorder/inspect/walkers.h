// The heap walkers, and what they find together.
#pragma once

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

std::optional<FoundHeap> walkGlibc(const ProcessImage& image);

struct HeapSurvey {
    // The one with the most resident memory first. Empty if the allocator that matters could not be walked: a
    // small heap beside it must not pass for the program's.
    std::vector<FoundHeap> heaps{};
    std::string whyNone{};           // then, in sentences
    bool isBroken = false;           // a heap failed a check, which a thread caught in mid-call can cause
    std::string unseenAllocators{};  // for property::kUnseenAllocators
    std::vector<std::string> warnings{};
};

// Throws Error only if the image does.
HeapSurvey surveyHeaps(const ProcessImage& image);

}  // namespace heapscape::recorder
