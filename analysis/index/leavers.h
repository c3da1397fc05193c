// What the index stores of each batch, so that a reader can start at any of them without the live set.
//
// A *leaver* is a block that ended in the batch, and that no release in the batch is paired with: it was
// older than the batch, or an allocation at its address displaced it. So the blocks that are live between two
// batches are all among the later leavers, or in a later checkpoint.
#pragma once

#include "analysis/index/index_file.h"
#include "analysis/state/heap_state.h"
#include "formats/codec/segment.h"

namespace heapscape::analysis {

// The pages of the blocks that outlive a batch, and of the older ones that it ends. Everywhere else the batch
// leaves the heap as it found it. Pages share bits, so a page may seem touched that was not.
class TouchedPages {
public:
    explicit TouchedPages(const Batch& batch);
    explicit TouchedPages(Blob bits);  // throws Damage

    bool mayOverlap(AddressRange range) const;
    const Blob& bits() const { return bits_; }

private:
    Blob bits_;
};

// From any thread. A batch without events has nothing to store.
void storeLeavers(IndexFile& index, const Batch& batch);

// Of the batch whose first event that is. The leavers are in order.
void loadLeavers(const IndexFile& index, EventNumber batch, std::vector<Departure>& leavers);
TouchedPages loadTouchedPages(const IndexFile& index, EventNumber batch);

}  // namespace heapscape::analysis
