#include "analysis/history/site_trends.h"

#include <cmath>

#include "analysis/history/point_rows.h"
#include "analysis/sites/pinning.h"

namespace heapscape::analysis {

std::vector<SiteCost> sitesAt(const Sites& sites, const HistoryPoint& point) {
    return bySite(sites, answerOf(point.sources));
}

std::vector<SiteTrend> siteTrends(const Sites& sites, const WholeRun& run, Nanoseconds from,
                                  const Census* now) {
    std::vector<AmountAt> nothing;
    std::vector<std::vector<SiteCost>> rankings;
    for (const HistoryPoint& point : run.history()) {
        if (point.time < from) continue;
        nothing.push_back({point.time, {}});
        rankings.push_back(sitesAt(sites, point));
    }
    if (rankings.empty()) return {};
    if (now != nullptr && now->at.time > nothing.back().time) {
        nothing.push_back({now->at.time, {}});
        rankings.push_back(liveSites(sites, *now));
    }

    std::map<SiteId, SiteTrend> trends;
    std::map<SiteId, double> firstMargins;
    for (size_t i = 0; i < rankings.size(); ++i) {
        const bool isLast = i + 1 == rankings.size();
        for (const SiteCost& each : rankings[i]) {
            // The census has every site, and the history only those that were not too light.
            if (isLast && i != 0 && !trends.contains(each.site)) continue;
            SiteTrend& trend = trends[each.site];
            if (trend.amounts.empty()) trend.amounts = nothing;
            trend.amounts[i].amount = wholeBytes(each.cost.bytes);
            trend.last = isLast ? each : SiteCost{each.site, each.heaviest, {}, each.estimated};
            if (i == 0) firstMargins[each.site] = each.margin;
        }
    }

    // A sampled block that stays is the same error at every later point, so the scatter does not show it.
    const double hours = Rate{1}.over(nothing.back().time - nothing.front().time);
    std::vector<SiteTrend> ranked;
    for (auto& [site, trend] : trends) {
        trend.rate = rateOf(trend.amounts);
        const double ofGain =
            std::sqrt(std::abs(std::pow(trend.last.margin, 2) - std::pow(firstMargins[site], 2)));
        if (hours > 0) trend.rate.margin = std::hypot(trend.rate.margin, ofGain / hours);
        ranked.push_back(std::move(trend));
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const SiteTrend& each) { return each.rate.bytesPerHour; });
    return ranked;
}

}  // namespace heapscape::analysis
