// The memory of an image that is in no walked heap, named by what the kernel's list of mappings shows. Nobody
// saw it being mapped, so these names stand where a recording has the calls.
#pragma once

#include "formats/note_kind.h"
#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

struct OtherMemory {
    AddressRange range;
    OwnMappingKind kind = OwnMappingKind::Private;
    std::string title;  // the same for mappings that are alike, such as "thread stacks"
    std::string file{};

    bool operator==(const OtherMemory&) const = default;
};

// In order of address. Without `image`, only the stacks of the threads in `facts` are known for stacks.
std::vector<OtherMemory> findOtherMemory(const ImageFacts& facts, const ProcessImage* image,
                                         std::span<const FoundHeap> heaps);

}  // namespace heapscape::recorder
