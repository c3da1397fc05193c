// What one pass over a stream leaves behind: its totals, and series short enough to plot as they are.
#pragma once

#include "analysis/resident/split.h"
#include "analysis/state/clock.h"
#include "formats/note.h"
#include "formats/page_sample.h"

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

struct KernelPoint {
    Instant at{};
    Bytes anonymous{};
    Bytes swapped{};
    std::optional<Bytes> shared{};  // resident in shared or file-backed mappings, without the recorder's
};

struct SplitPoint {
    Instant at{};
    PageSampleInfo sample{};
    ResidentSplit split{};
    Bytes live{};  // whether resident or not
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

// A value holds until the next point: a series has none where nothing changed.
struct GroupSeries {
    struct Point {
        Instant at{};
        GroupTotals totals{};
    };
    struct ResidentPoint {
        Instant at{};
        Bytes resident{};
    };

    GroupId id = GroupId::None;
    std::vector<Point> points;
    std::vector<ResidentPoint> resident;
};

struct Timeline {
    // The beginning, about a thousand at even steps of events, and more where events are sparse in time.
    std::vector<LivePoint> live;
    std::vector<KernelPoint> kernel;  // the kernel's totals; thinning keeps the peaks
    std::vector<SplitPoint> splits;   // one for each page sample, or a few thousand of them; empty if none
    std::vector<GroupSeries> groups;  // by id
    std::vector<Note> landmarks;      // the first 10,000 gaps, marks and tuning calls

    // The last of `live` that is not after the event.
    const LivePoint& pointBefore(EventNumber event) const;
    // Null if there is none.
    const SplitPoint* splitNearest(Instant instant) const;
};

}  // namespace heapscape::analysis
