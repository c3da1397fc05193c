#include "analysis/index/stack_profile.h"

#include "analysis/index/digest.h"
#include "formats/certain_stack.h"

namespace heapscape::analysis {
namespace {

// Straight between powers of two, which is near enough and costs no call.
double roughLog2(Bytes size) {
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(raw(size) | 1));
    return static_cast<double>(bits) / static_cast<double>(int64_t{1} << 52) - 1023;
}

}  // namespace

StackProfiler::StackProfiler(const StreamInfo& stream, bool followsHoles)
    : sampling_(stream),
      byCaller_(stream.stacks == StackMode::None),
      followsHoles_(followsHoles),
      holes_(stream) {
    for (size_t size = 0; size < smallWeights_.size(); ++size)
        smallWeights_[size] = 1 / sampling_.probability(Bytes{size}, 0);
}

void StackProfiler::begin(std::span<const LiveBlock> baseline) {
    for (const LiveBlock& block : baseline) {
        if (counts(block.stack)) add(block);
    }
}

// Few blocks have a stack, so their ends are found from their allocations, and put in order by a bitmap.
void StackProfiler::apply(const Batch& batch) {
    ends_.assign(batch.events.size() / 64 + 1, 0);
    const std::vector<uint32_t>& counted = byCaller_ ? batch.allocations : batch.withStack;
    for (size_t i = 0; i < counted.size(); ++i) {
        const uint32_t at = counted[i];
        if (i + kEventsAhead < counted.size()) batch.prefetch(counted[i + kEventsAhead]);
        add(batch.blockAt(at));
        if (const uint32_t end = batch.endedAt[at]; end != Batch::kSurvives) {
            ends_[end / 64] |= uint64_t{1} << end % 64;
            __builtin_prefetch(&batch.events[end].releasedAgo);
        }
    }
    const auto remove = [&](const LiveBlock& block, uint32_t at) {
        if (!counts(block.stack)) return;
        --profileOf(block).neverFreed;
        if (followsHoles_) holes_.release(block, weightOf(block), batch.first + at);
    };
    auto departure = batch.departures.begin();
    auto lost = batch.displaced.begin();
    const auto removeUnpairedBefore = [&](uint32_t end) {
        for (; departure != batch.departures.end() && departure->at < end; ++departure)
            remove(departure->block, departure->at);
        for (; lost != batch.displaced.end() && lost->at < end; ++lost) {
            if (batch.madeHere(lost->block)) remove(lost->block, lost->at);
        }
    };
    for (uint32_t word = 0; word < ends_.size(); ++word) {
        for (uint64_t bits = ends_[word]; bits != 0; bits &= bits - 1) {
            const uint32_t at = word * 64 + static_cast<uint32_t>(std::countr_zero(bits));
            removeUnpairedBefore(at);
            if (const uint32_t made = batch.makerOfEnded(at); made != Batch::kNoMaker)
                remove(batch.blockAt(made), at);
        }
    }
    removeUnpairedBefore(UINT32_MAX);
}

void StackProfiler::describe(Digest& digest) const {
    digest.stackProfiles = profiles_;
    digest.tileClaims = holes_.claims();
}

StackProfile& StackProfiler::profileOf(const LiveBlock& block) {
    const uint64_t key = uint64_t{raw(block.caller)} << 32 | raw(block.stack);
    const auto [entry, isNew] = positions_.try_emplace(key, static_cast<uint32_t>(profiles_.size()));
    if (isNew) profiles_.push_back({block.caller, block.stack});
    return profiles_[entry->second];
}

double StackProfiler::weightOf(const LiveBlock& block) const {
    const bool small = raw(block.size) < smallWeights_.size() && block.stackThinning == 0;
    return small ? smallWeights_[raw(block.size)]
                 : 1 / sampling_.probability(block.size, block.stackThinning);
}

void StackProfiler::add(const LiveBlock& block) {
    StackProfile& profile = profileOf(block);
    const double logSize = roughLog2(block.size);
    ++profile.samples;
    profile.blocks += weightOf(block);
    if (block.stackThinning != kCertainStack)
        profile.mostThinning = std::max<uint64_t>(profile.mostThinning, block.stackThinning);
    ++profile.neverFreed;
    profile.logSizes += logSize;
    profile.logSizeSquares += logSize * logSize;
}

}  // namespace heapscape::analysis
