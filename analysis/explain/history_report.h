// The report's part on the whole run, for a trace whose rolling window has moved.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/base/text_page.h"
#include "analysis/history/site_trends.h"

namespace heapscape::analysis {

struct HistoryReport {
    HistoryReport() = default;
    // Up to the census, with at most `top` sites.
    HistoryReport(const Sites& sites, const Census& census, size_t top);

    WholeRun run;
    Nanoseconds trendsFrom{};
    std::vector<SiteTrend> gaining;  // those that surely gain, fastest first
};

// Nothing if there is no history.
void printHistory(TextPage& page, const Sites& sites, const HistoryReport& history);
// Adds the key "history".
void addHistory(const Sites& sites, const HistoryReport& history, nlohmann::ordered_json& json);

}  // namespace heapscape::analysis
