// Adds up blocks by origin. Where stacks were sampled, it shares each caller's exact total among that
// caller's sampled stacks, in proportion to their blocks weighted by one over the chance of being sampled.
// Where regions were sampled, it scales each block first.
#pragma once

#include "analysis/sites/region_costs.h"

namespace heapscape::analysis {

class CostTable {
public:
    explicit CostTable(const StreamInfo& stream);

    void add(const LiveBlock& block, double bytes) {
        add(block, bytes, regions_.weightOf(block.address, block.size));
    }
    // Holes are seen by the page, so the share that a block pins is scaled alike whatever its size.
    void addPinned(const Census& census, size_t block);
    // How many blocks one that has a stack stands for.
    double weightOf(const LiveBlock& block) const {
        return 1 / sampling_.probability(block.size, block.stackThinning);
    }
    // It has no histograms.
    Answer answer() const;

private:
    struct Spread {
        RunAmounts plain;
        RunAmounts weighted;  // of the blocks with stacks
        double stackVariance = 0;
    };
    struct Sample {
        Cost plain;
        Cost weighted;
    };

    void add(const LiveBlock& block, double bytes, uint64_t blocks);
    void addSpreads(Answer& answer, const tsl::robin_map<uint64_t, Sample, MixedHash>& byCaller) const;

    RegionSample regions_;
    StackSampling sampling_;
    bool sampled_;
    tsl::robin_map<uint64_t, Cost, MixedHash> exact_;      // by Origin::key(); if sampled_, of callers alone
    tsl::robin_map<uint64_t, Sample, MixedHash> samples_;  // of the sampled stacks
    // Of the blocks that were left to chance, by the keys of those two.
    tsl::robin_map<uint64_t, Spread, MixedHash> spreads_;
};

}  // namespace heapscape::analysis
