// Reads the batches of the indexing pass again, on all cores. With their leavers they say when each block
// ended, so this needs no live set, and can start anywhere.
#pragma once

#include "analysis/map/heap_map.h"

namespace heapscape::map {

struct StoredBatch : Pairing {
    EventNumber first{};
    std::vector<analysis::Departure> leavers;  // see analysis/index/leavers.h
};

struct BatchVisit {
    size_t first = 0;  // positions in ZoomSummary::batches
    size_t end = 0;
    // For the others, only `first` and the leavers are read, which is many times quicker.
    std::function<bool(size_t batch)> needsEvents = [](size_t) { return true; };
    // The first gets several batches at once, but never two with the same slot of a Pipeline. The second
    // follows it.
    std::function<void(const StoredBatch&, size_t slot)> inAnyOrder{};
    std::function<void(const StoredBatch&, size_t slot)> inOrder{};
};

void visitStoredBatches(const HeapMap& map, const BatchVisit& visit, const analysis::Progress& progress);

}  // namespace heapscape::map
