// A comparison in a few sentences: which row needs the least memory, by how much, why, and at what cost.
//
// The peak decides, since that is what a process is killed for, and the end where the peaks are alike. No
// winner is named on a difference that lies within its margin, nor where the replays are refuted.
#pragma once

#include "analysis/compare/comparison.h"
#include "analysis/heap/heap.h"

namespace heapscape::analysis {

// One row against another, in the words that the sentences use.
struct Gap {
    std::string rows;    // "jemalloc against glibc"
    std::string peak{};  // "12% ± 1% less"; empty if it is unknown
    std::string end{};
};

// All of it is safe for a terminal.
struct Standing {
    std::optional<size_t> winner;  // a row
    size_t challenger = 0;         // the best row but the first; the first if there is no other
    std::string title;             // "jemalloc wins"
    std::string margin{};
    std::string cause{};  // empty if the split explains nothing
    std::string time{};
    std::string trust{};
    std::optional<Gap> gap{};  // that the margin tells of
};

Standing standingOf(const Comparison& comparison);
// One row against the first: "mimalloc needs 12% more than glibc at the peak (90 MiB against 80 MiB), and …".
std::string describeAgainstFirst(const Comparison& comparison, size_t row);
Gap gapToFirst(const Comparison& comparison, size_t row);

// A replay on the recorded allocator lacks what an instrumented one told of its slabs, and then takes holes
// for retained pages. So a first row that the trust check has confirmed gets the recording's own split.
void adoptRecordedSplit(Comparison& comparison, const Heap& recorded);

// From the two timelines alone, so it costs nothing. The rows are named for their allocators if those differ.
Comparison compareTimelines(const Heap& first, const Heap& second);

}  // namespace heapscape::analysis
