// The live bytes of each site over a whole run. The history has stacks, and they become sites only here, so
// `--skip-frame` and `heapscape symbolize` apply to it as they do to the window.
#pragma once

#include "analysis/history/slow_rise.h"
#include "analysis/history/whole_run.h"
#include "analysis/sites/query.h"

namespace heapscape::analysis {

// Most bytes first.
std::vector<SiteCost> sitesAt(const Sites& sites, const HistoryPoint& point);
// A point does not say how its bytes lay among sampled regions, so this is the most that their margin can be.
double widestMarginOfRegions(const StreamInfo& stream, double bytes);

struct SiteTrend {
    SiteCost last;  // at the last point; 0 bytes if it has none there
    std::vector<AmountAt> amounts;
    Rate rate;
};

// For the history's points from `from` on, and then the census. The fastest to gain comes first.
std::vector<SiteTrend> siteTrends(const Sites& sites, const WholeRun& run, Nanoseconds from,
                                  const Census* now);

}  // namespace heapscape::analysis
