// What a reader must be told of a stream that has only some regions of its heap (`record --regions`).
#pragma once

#include "analysis/index/timeline.h"
#include "formats/error.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// "one region in 16"
std::string nameOfSample(RegionSample sample);
// That it is a sample, and what follows from that. None for a whole stream.
std::optional<std::string> describeSample(RegionSample sample);
// A warning, with a rate that would do, if the heap was never large enough for narrow margins.
std::optional<std::string> aboutSampleSize(const Summary& summary, const Timeline& timeline);

Bytes widestOf(const SplitMargins& margins);

// For what is asked of an inspection, and only a recording can answer. `reason` says why.
Error lacksHistory(const TraceReader& reader, std::string_view reason);

// Throws Error unless the stream has every call. `reason` says why they are needed.
void requireEveryBlock(const TraceReader& reader, const StreamInfo& stream, std::string_view reason);

}  // namespace heapscape::analysis
