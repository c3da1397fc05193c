// The tables that docs/sql.md describes. They must not outlive the arguments that they were made from.
#pragma once

#include "analysis/sql/table.h"

namespace heapscape::analysis {

// events, notes, blocks and live_blocks; the last is that of `at`.
std::vector<SqlTable> historyTables(const Sites& sites, Instant at, const Progress& progress);
// stacks, frames, threads, samples, timeline, arena_timeline and size_class_timeline.
std::vector<SqlTable> summaryTables(const Heap& heap, const Progress& progress);

inline SqlValue sqlTime(const Heap& heap, Nanoseconds time) {
    return heap.hasClock() ? sqlNumber(raw(time)) : SqlValue();
}

inline SqlValue sqlUsable(const Heap& heap, Bytes usable) {
    return heap.summary().knowsUsable ? sqlNumber(raw(usable)) : SqlValue();
}

}  // namespace heapscape::analysis
