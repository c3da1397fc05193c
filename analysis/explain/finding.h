// A finding is one mechanism that makes a process larger than it need be: how large, whether it is growing,
// the line behind it, and what to do. The verdict is one of five words, and follows the first finding.
#pragma once

#include "analysis/history/slow_rise.h"
#include "analysis/sites/sites.h"

namespace heapscape::analysis {

enum class VerdictKind : uint8_t { Healthy, Growth, Fragmentation, Retention, OutsideMalloc };

// docs/causes.md explains each.
enum class Cause : uint8_t {
    LiveGrowth,
    Burst,
    CopiedAfterFork,
    Unreachable,
    PinnedHoles,
    Padding,
    HeapTop,
    MovedThreshold,
    ArenaPeaks,
    UnreusableGaps,
    Unpurged,
    LazilyFreed,
    HugePages,
    OwnMappings,
    SharedMappings,
    ThreadStacks,
    UnseenAllocator,
    Count,  // no cause
};

// As in `report --json`.
std::string_view nameOf(VerdictKind kind);
std::string_view nameOf(Cause cause);
VerdictKind verdictOf(Cause cause);

struct Finding {
    Cause cause = Cause::LiveGrowth;
    Bytes bytes{};  // that the mechanism accounts for
    bool growing = false;
    Instant at{};  // when it was measured
    // The stack that stands for the site to blame, which Sites::siteOf() names. None if no line is to blame.
    std::optional<Origin> origin{};
    std::string explanation{};  // the evidence, in plain sentences; both are safe for a terminal
    std::string remedy{};
    std::optional<Rate> rate{};  // of its growth, where a rolling window's history shows that
    Bytes margin{};              // of `bytes`, where regions were sampled: half the width of the 95% interval
    // Set if it is about another heap of the process than the verdict's. `origin` is among that heap's sites.
    std::shared_ptr<const Sites> otherHeap{};

    const Sites& sitesOr(const Sites& own) const { return otherHeap ? *otherHeap : own; }
};

}  // namespace heapscape::analysis
