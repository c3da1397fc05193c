// The tables that docs/sql.md describes. They must not outlive the arguments that they were made from.
#pragma once

#include "analysis/explain/tree_heaps.h"
#include "analysis/sql/table.h"

namespace heapscape::analysis {

// Which blocks have a row; an empty one takes all.
struct BlockChoice {
    std::function<bool(const LiveBlock&)> ever{};
    std::function<bool(const LiveBlock&)> live{};
};

// events, notes, blocks and live_blocks; the last is that of `at`.
std::vector<SqlTable> historyTables(const Sites& sites, Instant at, const Progress& progress,
                                    const BlockChoice& choice = {});
// threads, samples, timeline, arena_timeline and size_class_timeline.
std::vector<SqlTable> summaryTables(const Heap& heap, const Progress& progress);
// history, history_arenas, history_sites and history_mappings: what a rolling window remembers.
std::vector<SqlTable> wholeRunTables(const Sites& sites);
// scans, holders and held_sites: what pointer scans found.
std::vector<SqlTable> holderTables(const Sites& sites);
// stacks, frames, processes and tree_timeline, which are of the whole trace.
std::vector<SqlTable> traceTables(const Sites& sites, const Progress& progress);

// Those of each heap, one after the other, with a last column `pid`.
std::vector<SqlTable> treeTables(const TreeHeaps& tree, const Progress& progress);

inline SqlValue sqlTime(const Heap& heap, Nanoseconds time) {
    return heap.hasClock() ? sqlNumber(raw(time)) : SqlValue();
}

inline SqlValue sqlUsable(const Heap& heap, Bytes usable) {
    return heap.summary().knowsUsable ? sqlNumber(raw(usable)) : SqlValue();
}

}  // namespace heapscape::analysis
