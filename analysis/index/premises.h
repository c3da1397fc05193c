// How far a pass over a growing stream is final, and how the next pass knows that it still is.
#pragma once

#include "analysis/index/sample_plan.h"

namespace heapscape::analysis {

// How many of the stream's segments will be indexed just as now, whatever the recorder adds.
size_t settledSegments(const TraceReader& reader, const StreamInfo& stream, const SamplePlan& plan);

// A hash of all that went into indexing the first `segments` segments, short of reading them. It changes when
// a rolling window moves, at the first lost event or the first page sample, and when another recording has
// taken the file. Throws Damage.
uint64_t premisesOf(const TraceReader& reader, const StreamInfo& stream, Grouping grouping,
                    const SamplePlan& plan, size_t segments);

}  // namespace heapscape::analysis
