#include "analysis/index/stack_profile.h"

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
        smallWeights_[size] = 1 / sampling_.probability(Bytes{size});
}

void StackProfiler::begin(const StreamInfo&, std::span<const LiveBlock> baseline, IndexFile&) {
    for (const LiveBlock& block : baseline) {
        if (counts(block.stack)) add(block);
    }
}

void StackProfiler::apply(const Batch& batch) {
    const auto remove = [&](const LiveBlock& block, uint32_t at) {
        if (!counts(block.stack)) return;
        --profileOf(block).neverFreed;
        if (followsHoles_) holes_.release(block, weightOf(block), batch.first + at);
    };
    Endings endings(batch);
    for (const uint32_t at : batch.allocations) {
        if (!counts(batch.events[at].stack)) continue;
        endings.before(at + 1, remove);
        add(batch.blockAt(at));
    }
    endings.before(UINT32_MAX, remove);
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
    ++profile.neverFreed;
    profile.logSizes += logSize;
    profile.logSizeSquares += logSize * logSize;
}

}  // namespace heapscape::analysis
