// Adds up blocks by origin. Where stacks were sampled, it shares each caller's exact total among that
// caller's sampled stacks, in proportion to their blocks weighted by one over the chance of being sampled.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

class CostTable {
public:
    explicit CostTable(const StreamInfo& stream)
        : sampling_(stream), sampled_(stream.stacks == StackMode::Sampled) {}

    void add(const LiveBlock& block, double bytes);
    // How many blocks one that has a stack stands for.
    double weightOf(const LiveBlock& block) const {
        return 1 / sampling_.probability(block.size, block.stackThinning);
    }
    // It has no histograms.
    Answer answer() const;

private:
    struct Sample {
        Cost plain;
        Cost weighted;
    };

    StackSampling sampling_;
    bool sampled_;
    tsl::robin_map<uint64_t, Cost, MixedHash> exact_;      // by Origin::key(); if sampled_, of callers alone
    tsl::robin_map<uint64_t, Sample, MixedHash> samples_;  // of the sampled stacks
};

}  // namespace heapscape::analysis
