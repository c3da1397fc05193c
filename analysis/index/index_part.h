// Something that is worked out during the single indexing pass, and stored in the index with the rest.
#pragma once

#include "analysis/index/index_file.h"
#include "analysis/state/heap_state.h"
#include "analysis/timeline.h"

namespace heapscape::analysis {

class IndexPart {
public:
    virtual ~IndexPart() = default;

    // With a version, like "map.1". If a cached index was built with a part of this name, nothing below
    // is called: read the sections from Heap::index() in either case.
    virtual std::string name() const = 0;

    // `baseline` is in address order. `index` stays valid, so sections can be put at any time.
    virtual void begin(const StreamInfo& stream, std::span<const LiveBlock> baseline, IndexFile& index) = 0;
    // Not always on the same thread, but never on two at once.
    virtual void step(const HeapStep& step) = 0;
    virtual void finish() = 0;
};

}  // namespace heapscape::analysis
