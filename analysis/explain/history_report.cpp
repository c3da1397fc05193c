#include "analysis/explain/history_report.h"

#include <nlohmann/json.hpp>

#include "analysis/base/wording.h"
#include "analysis/sites/site_names.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kHistoryTextRows = 7;
// Of the history, for a rate to mean anything.
constexpr size_t kLeastPointsOfTrend = 8;
constexpr Bytes kLeastListedGain{256 << 10};

nlohmann::ordered_json amountOrNull(bool isKnown, Bytes amount) {
    return isKnown ? nlohmann::ordered_json(raw(amount)) : nlohmann::ordered_json();
}

nlohmann::ordered_json pointJson(const HistoryPoint& point) {
    nlohmann::ordered_json json = {
        {"event", raw(point.event)},
        {"time_ns", raw(point.time)},
        {"live_bytes", raw(point.live)},
        {"peak_resident_bytes", amountOrNull(point.peak.resident != Bytes{}, point.peak.resident)},
        {"resident", nullptr}};
    if (const auto& split = point.split) {
        json["resident"] = {
            {"total", raw(split->total)},
            {"live", raw(split->live)},
            {"padding", raw(split->padding)},
            {"holes", raw(split->holes)},
            {"retained", raw(split->retained)},
            {"metadata", amountOrNull(split->metadata.has_value(), split->metadata.value_or(Bytes{}))},
            {"outside_malloc", raw(split->outsideMalloc)}};
    }
    return json;
}

nlohmann::ordered_json trendJson(const Sites& sites, const SiteTrend& trend) {
    const SourceLine line = sites.lineOf(trend.last.site);
    nlohmann::ordered_json json = {{"function", line.function}, {"file", nullptr}, {"line", nullptr}};
    if (!line.file.empty()) json["file"] = line.file;
    if (line.line != 0) json["line"] = line.line;
    for (const SourceLine& each : sites.linesFromSite(trend.last.heaviest))
        json["stack"].push_back(each.function);
    json["bytes"] = raw(wholeBytes(trend.last.cost.bytes));
    json["bytes_per_hour"] = raw(wholeBytes(trend.rate.bytesPerHour));
    json["margin_bytes_per_hour"] = raw(wholeBytes(trend.rate.margin));
    return json;
}

TextRow pointRow(const HistoryPoint& point) {
    using Split = HistoryPoint::Split;
    TextRow row{formatDuration(point.time), formatBytes(point.live)};
    for (const auto part : {&Split::total, &Split::holes, &Split::retained, &Split::outsideMalloc})
        row.push_back(point.split ? formatBytes(*point.split.*part) : "-");
    return row;
}

}  // namespace

HistoryReport::HistoryReport(const Sites& sites, const Census& census, size_t top)
    : run(sites.heap(), census.at) {
    if (run.remembered - run.remembered / 3 < kLeastPointsOfTrend) return;
    // Start-up is left out.
    trendsFrom = run.points[run.remembered / 3].time;
    gaining = siteTrends(sites, run, trendsFrom, &census);
    std::erase_if(gaining, [&](const SiteTrend& trend) {
        return trend.last.site.frame == FrameId::None || trend.rate.bytesPerHour <= 2 * trend.rate.margin ||
               trend.rate.over(run.points.back().time - trendsFrom) < real(kLeastListedGain);
    });
    gaining.resize(std::min(gaining.size(), top));
}

void printHistory(TextPage& page, const Sites& sites, const HistoryReport& history) {
    const History& points = history.run.points;
    if (points.empty()) return;
    page.print("\nThe whole run (the window has the events from {} on)\n",
               formatDuration(sites.heap().summary().begin.time));
    std::vector<TextRow> rows = {{"at", "live", "resident", "holes", "retained", "outside malloc"}};
    const size_t shown = std::min(points.size(), kHistoryTextRows);
    for (size_t row = 1; row <= shown; ++row)
        rows.push_back(pointRow(points[points.size() * row / shown - 1]));
    page.columns("rrrrrr", rows);
    if (history.gaining.empty()) return;

    page.print("\nSites that have gained since {}\n", formatDuration(history.trendsFrom));
    rows = {{"rate", "", "live", "site"}};
    for (const SiteTrend& trend : history.gaining) {
        const Bytes rate = wholeBytes(trend.rate.bytesPerHour);
        rows.push_back({describeRate(trend.rate.bytesPerHour, points.back().time - history.trendsFrom),
                        "±" + percent(std::max(wholeBytes(trend.rate.margin), fraction(rate, 100)), rate),
                        (trend.last.estimated ? "~" : "") + formatBytes(wholeBytes(trend.last.cost.bytes)),
                        describeSiteWithCallers(sites, trend.last.site, trend.last.heaviest)});
    }
    page.columns("rlrl", rows);
}

void addHistory(const Sites& sites, const HistoryReport& history, nlohmann::ordered_json& json) {
    nlohmann::ordered_json& all = json["history"];
    if (history.run.points.empty()) return;
    const HistoryPoint::Peak peak = history.run.rememberedPeak();
    const bool knowsPeak = peak.resident != Bytes{};
    const Instant begin = sites.heap().summary().begin;
    all["window_begin"] = {{"event", raw(begin.event)}, {"time_ns", raw(begin.time)}};
    all["peak_resident_bytes"] = amountOrNull(knowsPeak, peak.resident);
    all["peak_resident_time_ns"] =
        knowsPeak ? nlohmann::ordered_json(raw(peak.time)) : nlohmann::ordered_json();
    all["gaining_sites"] = nlohmann::ordered_json::array();
    for (const SiteTrend& trend : history.gaining) all["gaining_sites"].push_back(trendJson(sites, trend));
    for (const HistoryPoint& point : history.run.points) all["points"].push_back(pointJson(point));
}

}  // namespace heapscape::analysis
