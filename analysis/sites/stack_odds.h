// Guesses at the blocks that had no stack taken. Whether a block is sampled depends on its size alone, so
// the sampled blocks of one caller and size are a fair sample of the others. Pictures use this to colour
// every block; figures never do.
#pragma once

#include "analysis/sites/sites.h"

namespace heapscape::analysis {

class StackOdds {
public:
    // `kindOf` sorts stacks into a few kinds, numbered from 0. The odds are those among the census's blocks,
    // or for a caller that has none with a stack, those of the whole run.
    StackOdds(const Heap& heap, const Census& census, const std::function<size_t(Origin)>& kindOf);

    // Nothing if no block of its caller ever had a stack.
    std::optional<size_t> likeliestKind(const LiveBlock& block) const;
    double chanceOf(size_t kind, const LiveBlock& block) const;

private:
    using Counts = std::vector<double>;  // by kind

    const Counts* countsFor(const LiveBlock& block) const;

    tsl::robin_map<uint64_t, Counts, MixedHash> counts_;
};

}  // namespace heapscape::analysis
