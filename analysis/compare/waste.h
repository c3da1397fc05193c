// A trace and its replay have the same blocks, so their sites hold the same bytes. What differs is what each
// allocator wastes on them: the padding that it adds, and the holes that they pin where it has put them.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

// Whether one is a replay of the other, or both are of the same recording.
bool haveSameCalls(const Heap& first, const Heap& second);

struct WasteRow {
    std::string name;  // a function, not yet safe for a terminal, or like "up to 48 B"
    std::array<double, 2> padding{};
    std::array<double, 2> pinned{};
    bool estimated = false;

    double change() const { return padding[1] + pinned[1] - padding[0] - pinned[0]; }
};

// The largest change comes first in each.
struct WasteTables {
    std::vector<WasteRow> byFunction;
    std::vector<WasteRow> bySize;  // the class of the size that was asked for, which is the same in both
    std::array<bool, 2> knowsPadding{};
    std::array<bool, 2> knowsPinned{};
};

WasteTables compareWaste(std::array<const Sites*, 2> sites, std::array<Instant, 2> at,
                         const BlockFilter& filter, const Progress& progress);

}  // namespace heapscape::analysis
