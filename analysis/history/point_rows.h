// The lists of a history point, cut to a size. What does not fit is merged and never dropped, so sums hold.
#pragma once

#include "analysis/sites/query.h"
#include "formats/history.h"

namespace heapscape::analysis {

// Heavy origins keep their rows. A caller's light stacks are merged, a run at a time, under one of the run
// that is drawn by weight: so a site whose blocks are spread over thousands of stacks keeps its expected
// share. The draw depends on the stack alone, which keeps it alike from one point to the next.
std::vector<HistoryPoint::Source> sourceRows(std::vector<OriginCost> origins, size_t most);

// The rows as the answer that they were made from, for bySite().
Answer answerOf(std::span<const HistoryPoint::Source> rows);

// By stack and kind, most resident bytes first. Beyond `most` there is a row for the rest of each kind.
std::vector<HistoryPoint::Mappings> mappingRows(std::span<const OwnSpan> spans, size_t most);

HistoryPoint::Split splitRow(const ResidentSplit& split);

}  // namespace heapscape::analysis
