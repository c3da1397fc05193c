// Fills the exporters' plain tables from an indexed heap.
#pragma once

#include "analysis/sites/query.h"
#include "formats/export/massif.h"

namespace heapscape::cli {

// Estimates from sampled stacks are rounded so that they still add up to the exact total.
exporting::StackTable stackTable(const analysis::Sites& sites, analysis::Measure measure,
                                 analysis::Instant at, const analysis::Progress& progress);

// Both run from the stream's beginning up to `at`.
exporting::Series seriesUpTo(const analysis::Heap& heap, analysis::Instant at,
                             const analysis::Progress& progress);
std::vector<exporting::MassifSnapshot> massifSnapshots(const analysis::Sites& sites, analysis::Instant at,
                                                       const analysis::Progress& progress);

}  // namespace heapscape::cli
