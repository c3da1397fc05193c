#include "analysis/sites/stack_odds.h"

#include <numeric>

#include "analysis/index/stack_profile.h"

namespace heapscape::analysis {
namespace {

// After the size classes come the two coarser tallies.
constexpr size_t kAnySize = kSizeClassCount;
constexpr size_t kAnyTime = kSizeClassCount + 1;

uint64_t oddsKey(FrameId caller, size_t tally) {
    return uint64_t{raw(caller)} << 32 | tally;
}

}  // namespace

StackOdds::StackOdds(const Heap& heap, const Census& census, const std::function<size_t(Origin)>& kindOf) {
    const auto count = [this](FrameId caller, size_t tally, size_t kind, double blocks) {
        Counts& counts = counts_[oddsKey(caller, tally)];
        counts.resize(std::max(counts.size(), kind + 1));
        counts[kind] += blocks;
    };
    const StackSampling sampling(heap.stream());
    for (const LiveBlock& block : census.blocks) {
        if (block.stack == StackId::None) continue;
        const size_t kind = kindOf({block.caller, block.stack});
        const double weight = 1 / sampling.probability(block.size, block.stackThinning);
        for (const size_t tally : {sizeClassIndex(block.size), kAnySize})
            count(block.caller, tally, kind, weight);
    }
    for (const StackProfile& profile : heap.stackProfiles()) {
        if (profile.stack != StackId::None && profile.samples != 0)
            count(profile.caller, kAnyTime, kindOf({profile.caller, profile.stack}), profile.blocks);
    }
}

const StackOdds::Counts* StackOdds::countsFor(const LiveBlock& block) const {
    for (const size_t tally : {sizeClassIndex(block.size), kAnySize, kAnyTime}) {
        if (const auto found = counts_.find(oddsKey(block.caller, tally)); found != counts_.end())
            return &found->second;
    }
    return nullptr;
}

std::optional<size_t> StackOdds::likeliestKind(const LiveBlock& block) const {
    const Counts* counts = countsFor(block);
    if (counts == nullptr) return std::nullopt;
    return static_cast<size_t>(std::ranges::max_element(*counts) - counts->begin());
}

double StackOdds::chanceOf(size_t kind, const LiveBlock& block) const {
    const Counts* counts = countsFor(block);
    if (counts == nullptr || kind >= counts->size()) return 0;
    return (*counts)[kind] / std::accumulate(counts->begin(), counts->end(), 0.0);
}

}  // namespace heapscape::analysis
