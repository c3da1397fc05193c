// The peaks of live bytes by which one of a trace's streams is chosen, at less than the cost of indexing all.
#pragma once

#include <map>

#include "analysis/base/progress.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// The highest may be given too low, but is still the highest. While the trace is being written, asking again
// reads only the streams that have grown, and of a long one only the new events.
std::map<StreamId, Bytes> peaksOf(const TraceReader& reader, const std::vector<StreamId>& streams,
                                  const Progress& progress);

}  // namespace heapscape::analysis
