// What the events of a stream add up to: over the whole of it, at one instant, and for one arena.
//
// Where regions were sampled, bytes and live blocks are scaled to the whole heap. Counts of calls are those
// in the trace: most of a program's calls may fall in one region, so no scaled count would have a margin.
#pragma once

#include <optional>

#include "analysis/state/clock.h"
#include "formats/region_sample.h"

namespace heapscape::analysis {

struct Summary {
    Instant begin{};
    Instant end{};  // as far as the stream could be read
    uint64_t allocations = 0;
    uint64_t unmatchedFrees = 0;
    uint64_t displacedBlocks = 0;  // their address was handed out again without a release in between
    uint64_t threads = 0;          // that made a call; 0 if the trace names none
    bool knowsUsable = false;      // if not, usable bytes read the same as requested ones
    Bytes peakLive{};
    Instant peakLiveAt{};
    std::optional<Bytes> peakResident{};  // the kernel's highest reading
    Grouping grouping = Grouping::ByThread;
    RegionSample sample{};

    uint64_t events() const { return end.event - begin.event; }
    bool knowsThreads() const { return threads != 0; }
};

struct LivePoint {
    Instant at{};
    Bytes live{};
    Bytes usable{};
    uint64_t blocks = 0;
    uint64_t allocations = 0;  // so far
    Bytes lowest{};            // of live bytes, since the point before
    Bytes highest{};
};

// An arena's or thread's figures at an instant. Counts are totals so far.
struct GroupTotals {
    Bytes live{};
    Bytes usable{};
    uint64_t blocks = 0;
    uint64_t allocations = 0;
    uint64_t remoteFrees = 0;  // of its blocks, by another thread than the one that made them
    uint64_t maps = 0;
    uint64_t unmaps = 0;
    uint64_t purges = 0;
    uint64_t threads = 0;  // that have allocated from it and still run

    bool operator==(const GroupTotals&) const = default;
};

}  // namespace heapscape::analysis
