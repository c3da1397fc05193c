// Keeps the history of a stream as its oldest segments leave a rolling window. It works from the file alone,
// and remembers nothing between moves.
//
// The run is cut into equal cells of time, and each keeps its first point. When there are too many, cells
// double in length. So the size is bounded, and points are due ever more rarely: most moves of a long run
// read no event for the history. The points with the most live and the most resident bytes are never thinned
// out.
#pragma once

#include "formats/history.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

struct HistoryLimits {
    // For a stream whose history should take about this much of the file.
    static HistoryLimits within(Bytes size);

    size_t cells = 0;
    size_t sources = 0;  // of each point
};

// What the history needs before the stream's first `segments` segments are dropped, which are not all. Throws
// Damage.
HistoryChange planHistory(const TraceReader& reader, const StreamInfo& stream, size_t segments,
                          HistoryLimits limits);

}  // namespace heapscape::analysis
