// Something that is worked out during the single indexing pass: the totals, the pages, the stacks, the zoom
// levels. Parts run side by side, so a part changes only its own state.
//
// A pass can stop between two segments and go on in another process, when the stream is longer. The result
// must be the same as that of one pass. So a stride may follow how far the pass has come. It may follow the
// stream's length only as series.h does it, by doubling.
#pragma once

#include "analysis/index/archive.h"
#include "analysis/state/heap_state.h"

namespace heapscape::analysis {

struct Digest;

class IndexPart {
public:
    virtual ~IndexPart() = default;

    // A pass starts with one of these two. `baseline` is in address order.
    virtual void begin(std::span<const LiveBlock> baseline) = 0;
    virtual void resume(ArchiveReader& archive) = 0;

    // Not always on the same thread, but never on two at once.
    virtual void apply(const Batch& batch) = 0;
    // The batches so far end at this one of SamplePlan::cuts().
    virtual void reach(size_t /*cut*/) {}
    // At each checkpoint: stores whatever describe() is going to refer to.
    virtual void flush() {}

    // Neither disturbs the pass.
    virtual void save(ArchiveWriter& archive) const = 0;
    virtual void describe(Digest& digest) const = 0;
};

}  // namespace heapscape::analysis
