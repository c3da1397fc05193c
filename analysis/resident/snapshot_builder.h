// Turns the model of a heap into a snapshot: lays its blocks over a page sample, shares the holes out
// among them, and adds up the rows of the arena table.
#pragma once

#include "analysis/index/checkpoint.h"
#include "analysis/snapshot.h"

namespace heapscape::analysis {

// Of `residency`, only the point and the sample are given.
HeapSnapshot buildSnapshot(HeapModel model, Instant at, const HeapLayout& layout,
                           std::optional<Residency> residency);

}  // namespace heapscape::analysis
