// The heap at one instant: every live block, and the pages under them.
//
// Where regions were sampled, `blocks` are those that were seen, and every total is scaled to the whole heap.
// A margin is half the width of a 95% interval, and is 0 in a whole trace.
#pragma once

#include <array>

#include "analysis/index/timeline.h"
#include "analysis/resident/trim.h"

namespace heapscape::analysis {

struct SizeClassRow {
    Bytes sizeClass{};  // see sizeClassOf
    Bytes live{};
    Bytes usable{};
    uint64_t blocks = 0;
    uint64_t allocations = 0;  // so far
    uint64_t remoteFrees = 0;
    uint64_t threads = 0;             // that have allocated this size here, and still run
    std::optional<Bytes> resident{};  // its blocks' resident bytes, with the holes that they pin
    Bytes residentLive{};             // over resident, this is the use
    Bytes liveMargin{};
};

// An arena, or a thread where there are no arenas.
struct GroupRow {
    GroupId id = GroupId::None;
    GroupTotals totals{};
    std::optional<Bytes> resident{};  // with its retained pages
    Bytes residentLive{};             // over resident, this is the use
    bool abandoned = false;           // every thread that used it has exited, and the process went on
    std::array<std::optional<uint64_t>, kArenaCounterCount> counters{};  // by ArenaCounter
    std::vector<SizeClassRow> sizeClasses{};                             // in order of size
    Bytes liveMargin{};
    Bytes residentMargin{};
};

// The blocks of an instant, laid over the nearest page sample. The figures agree with each other, and
// resident/sample_fit.h says whether they are true of that instant.
struct Residency {
    SplitPoint point;  // that sample, with the split that these blocks give
    PageSample sample;
    std::vector<UsedSpan> used{};  // these four in address order
    std::vector<IdleSpan> idle{};
    std::vector<OwnSpan> own{};
    std::vector<AddressRange> regions{};  // that the allocator has mapped, each for one arena
    LargeUse thresholdMover{};            // see HeapRanges
    std::vector<float> pinned{};          // for each of the census's blocks, its share of holes in bytes
    double pinnedWeight = 1;              // scales those shares to the whole heap
    TrimForecast trim{};
};

struct Census {
    Instant at{};
    std::vector<LiveBlock> blocks;  // in address order
    Bytes live{};
    Bytes usable{};
    std::vector<GroupRow> groups;  // by id; their live bytes add up
    std::optional<Residency> residency;
    uint64_t liveBlocks = 0;
    Bytes liveMargin{};
    uint64_t liveBlocksMargin = 0;
};

}  // namespace heapscape::analysis
