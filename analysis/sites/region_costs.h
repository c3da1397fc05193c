// The variance that sampling regions adds to the cost of a set of origins, such as a site's.
//
// An origin's cost is its caller's total times its share of that caller's sampled stacks, and both come from
// the same regions. So each run of regions is given what it adds to that product, to the first order, and
// the spread between runs (base/region_spread.h) then has the clustering of both.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

// Adds up amounts by run. They come quickest in address order.
class RunAmounts {
public:
    void add(uint64_t run, double amount);
    // Adds `factor` times the amounts to `list`.
    void appendTo(std::vector<RunCost>& list, double factor) const;

private:
    std::vector<RunCost> amounts_;
    size_t merged_ = 0;  // how many there were when each run was last made to appear once
};

// Sorts by run, and leaves one entry for each.
void mergeRuns(std::vector<RunCost>& list);

// Beyond what the sampling of stacks explains, which Cost::variance has.
double varianceBetweenRegions(const Answer& answer, std::span<const OriginCost* const> origins);

}  // namespace heapscape::analysis
