// What one pass over a stream leaves behind: its totals, and series short enough to plot as they are.
#pragma once

#include "analysis/resident/split.h"
#include "analysis/state/totals.h"
#include "formats/note.h"
#include "formats/page_sample.h"

namespace heapscape::analysis {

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
    Bytes live{};                         // whether resident or not
    Bytes threadStacks{};                 // of split.outsideMalloc, as far as the stacks were recorded
    std::optional<Bytes> sharedMemory{};  // resident beside the split; none if the sample has no detail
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

    void archive(auto& a) { a(id, points, resident); }
};

struct Timeline {
    // The beginning, one or two thousand at even intervals of events, and more where events are sparse.
    std::vector<LivePoint> live;
    std::vector<KernelPoint> kernel;  // the kernel's totals; thinning keeps the peaks
    std::vector<SplitPoint> splits;   // one for each page sample, or a few thousand of them; empty if none
    std::vector<GroupSeries> groups;  // by id

    // The last of `live` that is not after the event.
    const LivePoint& pointBefore(EventNumber event) const;
    // Null if there is none.
    const SplitPoint* splitNearest(Instant instant) const;

    void archive(auto& a) { a(live, kernel, splits, groups); }
};

}  // namespace heapscape::analysis
