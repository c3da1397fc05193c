#include "analysis/history/site_trends.h"

#include <cmath>

#include "analysis/base/region_spread.h"
#include "analysis/history/point_rows.h"
#include "analysis/sites/pinning.h"
#include "formats/properties.h"

namespace heapscape::analysis {

std::vector<SiteCost> sitesAt(const Sites& sites, const HistoryPoint& point) {
    std::vector<SiteCost> ranked = bySite(sites, answerOf(point.sources));
    for (SiteCost& each : ranked) {
        const double ofRegions = widestMarginOfRegions(sites.heap().stream(), each.cost.bytes);
        each.margin = std::hypot(each.margin, ofRegions);
        each.estimated |= ofRegions != 0;
    }
    return ranked;
}

// It is widest if the bytes fill whole regions, each of which is drawn or not.
double widestMarginOfRegions(const StreamInfo& stream, double bytes) {
    const auto others = static_cast<double>(property::regionSample(stream.properties).oneIn() - 1);
    return kQuantile * std::sqrt(bytes * others * real(RegionSample::kRegion));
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
    for (size_t i = 0; i < rankings.size(); ++i) {
        const bool isLast = i + 1 == rankings.size();
        for (const SiteCost& each : rankings[i]) {
            // The census has every site, and the history only those that were not too light.
            if (isLast && i != 0 && !trends.contains(each.site)) continue;
            SiteTrend& trend = trends[each.site];
            if (trend.amounts.empty()) trend.amounts = nothing;
            trend.amounts[i].amount = wholeBytes(each.cost.bytes);
            trend.last = isLast ? each : SiteCost{each.site, each.heaviest, {}, each.estimated};
        }
    }

    // A sampled block that stays is the same error at every later point, so the scatter does not show it.
    const double hours = Rate{1}.over(nothing.back().time - nothing.front().time);
    std::vector<SiteTrend> ranked;
    for (auto& [site, trend] : trends) {
        trend.rate = rateUntilLast(trend.amounts);
        // A variance is in proportion to the bytes.
        const double gain = std::abs(trend.rate.bytesPerHour) * hours;
        const double ofGain = trend.last.margin * std::sqrt(gain / std::max(trend.last.cost.bytes, 1.0));
        if (hours > 0) trend.rate.margin = std::hypot(trend.rate.margin, ofGain / hours);
        ranked.push_back(std::move(trend));
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const SiteTrend& each) { return each.rate.bytesPerHour; });
    return ranked;
}

}  // namespace heapscape::analysis
