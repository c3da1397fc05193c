// What a process's anonymous resident memory is made of. docs/report.md defines the parts.
// Invariant: they add up to the total, which is the kernel's figure.
#pragma once

#include <optional>

#include "analysis/base/amounts.h"
#include "analysis/state/live_block.h"

namespace heapscape::analysis {

// Half the width of each part's 95% interval. All are 0 unless regions were sampled.
struct SplitMargins {
    Bytes live{};
    Bytes padding{};
    Bytes holes{};
    Bytes retained{};
    Bytes metadata{};
    Bytes outsideMalloc{};

    bool operator==(const SplitMargins&) const = default;
};

struct ResidentSplit {
    Bytes total{};
    Bytes live{};
    Bytes padding{};
    Bytes holes{};
    Bytes retained{};
    std::optional<Bytes> metadata{};  // none where the allocator's tables cannot be told from its free pages
    Bytes outsideMalloc{};
    SplitMargins margins{};

    bool operator==(const ResidentSplit&) const = default;
    Bytes heap() const { return total - outsideMalloc; }
};

// Pages that live blocks keep from being returned: one page, a slab, or the inside of a large block.
// The amounts count resident pages only.
struct UsedSpan {
    AddressRange range;
    Bytes resident{};
    Bytes live{};
    Bytes occupied{};  // live bytes with their padding
    GroupId group = GroupId::None;
    float weight = 1;  // for how many like it it stands, where regions were sampled

    Bytes holes() const { return resident - occupied; }
    Bytes scaled(Bytes bytes) const { return weight == 1 ? bytes : wholeBytes(real(bytes) * weight); }
};

// A large block that has had some pages to itself.
struct LargeUse {
    Bytes size{};
    EventNumber born{};
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
    Op op = Op::Malloc;
    bool isAligned = false;  // beyond what every block is

    static constexpr Bytes kLeastSize{64 << 10};
    static constexpr LargeUse by(const LiveBlock& block) {
        return {block.size, block.born(), block.caller, block.stack, block.op, block.alignmentLog2 > 4};
    }
    bool operator==(const LargeUse&) const = default;
};

// Resident pages of the heap that no live block needs.
struct IdleSpan {
    AddressRange range;
    GroupId group = GroupId::None;
    bool everUsed = false;  // whether a block has lain there
    LargeUse lastUse{};     // blank unless the last block that lay there was large
    float weight = 1;       // as in UsedSpan

    Bytes scaled(Bytes bytes) const { return weight == 1 ? bytes : wholeBytes(real(bytes) * weight); }
    Bytes bytes() const { return scaled(range.size()); }
};

}  // namespace heapscape::analysis
