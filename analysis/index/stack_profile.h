// How each stack behaved over the whole stream, which tells wrappers from sites, and where it made holes.
// Without stacks, each caller stands for one.
#pragma once

#include <array>

#include "analysis/index/hole_makers.h"
#include "analysis/index/index_part.h"
#include "formats/stacks.h"

namespace heapscape::analysis {

struct StackProfile {
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
    uint64_t samples = 0;  // allocations that had this stack
    double blocks = 0;     // for which those stand
    uint64_t mostThinning = 0;
    uint64_t neverFreed = 0;
    double logSizes = 0;  // the sum of their sizes' binary logarithms, and of the squares of those
    double logSizeSquares = 0;
};

class StackProfiler : public IndexPart {
public:
    StackProfiler(const StreamInfo& stream, bool followsHoles);

    void begin(std::span<const LiveBlock> baseline) override;
    void resume(ArchiveReader& archive) override { archive(holes_, profiles_, positions_); }
    void apply(const Batch& batch) override;
    void save(ArchiveWriter& archive) const override { archive(holes_, profiles_, positions_); }
    void describe(Digest& digest) const override;

private:
    bool counts(StackId stack) const { return stack != StackId::None || byCaller_; }
    StackProfile& profileOf(const LiveBlock& block);
    double weightOf(const LiveBlock& block) const;
    void add(const LiveBlock& block);

    StackSampling sampling_;
    bool byCaller_;
    bool followsHoles_;
    HoleMakerLog holes_;
    std::array<double, 1024> smallWeights_{};  // by size
    std::vector<StackProfile> profiles_;
    tsl::robin_map<uint64_t, uint32_t, MixedHash> positions_;
    std::vector<uint64_t> ends_;  // a bit for each event of a batch; only for its memory
};

}  // namespace heapscape::analysis
