// Keeps a recording within a size by folding its oldest segments into baselines, so that the first instant
// left still has the exact live heap, and the program's own mappings, with their sites. The work is done from
// the file, on any thread, and its result is applied in one transaction. Only meanwhile does a live block
// take memory: for its address, and for its packed form. window_budget.h says when to move, and how far, and
// analysis/history/history_keeper.h what is remembered of the rest.
#pragma once

#include <set>

#include "formats/history.h"
#include "formats/store/baseline.h"

namespace heapscape::recorder {

// What a stream's description must say once its oldest segments have gone.
struct WindowStart {
    EventNumber firstEvent{};
    Nanoseconds time{};
    uint64_t droppedAllocations = 0;
};

struct StreamCut {
    StreamId stream;
    uint64_t firstSegment = 0;
    WindowStart start;  // counts only the allocations that this cut drops
    std::vector<BaselinePart> baseline;
    std::vector<ThreadId> goneThreads;
    // New notes for the first segment that stays, if any of those that leave still hold at the cut.
    Blob firstNotes{};
    HistoryChange history{};
};

struct WindowMove {
    std::set<StreamId> dropped;
    std::vector<StreamCut> cuts;
};

// Plans to drop about this fraction of what the trace holds, oldest first over all its streams. The
// histories of all of them together should take about `historySize`.
WindowMove planWindowMove(const TraceReader& trace, double fraction, Bytes historySize);

}  // namespace heapscape::recorder
