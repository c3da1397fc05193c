// The keys are a promise to outside scripts. Unknown is null, never 0.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "analysis/sites/site_names.h"
#include "cli/comparison_output.h"

namespace heapscape::cli {
namespace {

using namespace analysis;
using Json = nlohmann::ordered_json;

Json amount(std::optional<double> value, Unit unit) {
    if (!value) return {};
    return unit == Unit::Ratio || unit == Unit::Share ? Json(*value) : Json(std::llround(*value));
}

Json describeRow(const Row& row, const Comparison& comparison) {
    const Row& first = comparison.rows.front();
    Json json{{"name", row.name},
              {"label", row.label},
              {"error", row.failure.empty() ? Json() : Json(row.failure)}};
    Json differences = Json::object();
    for (const MetricInfo& info : allMetrics()) {
        json[info.key] = amount(row.figures.mean(info.metric), info.unit);
        const std::optional<Difference> difference = differenceIn(info.metric, first, row, comparison);
        if (&row == &first || !difference) continue;
        differences[info.key] = {{"change", amount(difference->change, info.unit)},
                                 {"margin", amount(difference->margin, info.unit)},
                                 {"shown", difference->isShown()}};
    }
    json["rounds"] = row.figures.of(Metric::PeakResident).size();
    json["differences"] = differences;
    return json;
}

Json describeTrust(const std::optional<Trust>& trust) {
    if (!trust) return {};
    return {{"level", nameOf(trust->level)},
            {"error", amount(trust->error, Unit::Share)},
            {"message", trust->message()},
            {"miss_bytes", trust->misses ? Json(raw(trust->misses->worst())) : Json()},
            {"predicts", trust->isOfChange ? "change" : "size"}};
}

Json describeSite(const SiteChange& site) {
    const auto both = [](const SiteChange::Sides& sides) {
        return Json::array({amount(sides[0], Unit::Count), amount(sides[1], Unit::Count)});
    };
    return {{"function", site.function},
            {"peak_live_bytes", both(site.peakLive)},
            {"pinned_bytes", both(site.pinned)},
            {"allocations", both(site.allocations)},
            {"estimated", site.estimated}};
}

Json describeSpan(const std::optional<Span>& span) {
    if (!span) return {};
    return {{"from_event", raw(span->from.event)},
            {"to_event", raw(span->to.event)},
            {"from_ns", raw(span->from.time)},
            {"to_ns", raw(span->to.time)}};
}

Json describeSaving(const replay::Saving& saving) {
    return {{"bytes", std::llround(saving.bytes)}, {"margin", std::llround(saving.margin)}};
}

Json describeContext(const Comparison& comparison) {
    return {
        {"subject", comparison.subject},
        {"span", describeSpan(comparison.span)},
        {"processes", comparison.processes},
        {"trust", describeTrust(comparison.trust)},
        {"outside_malloc_bytes", comparison.outsideMalloc ? Json(raw(*comparison.outsideMalloc)) : Json()},
        {"notes", comparison.notes}};
}

Json describeComparison(const Comparison& comparison) {
    Json json = describeContext(comparison);
    for (const Row& row : comparison.rows) json["allocators"].push_back(describeRow(row, comparison));
    for (const Metric metric : {Metric::PeakResident, Metric::EndResident, Metric::AllocatorTime}) {
        const Row* winner = winnerIn(metric, comparison);
        json["winners"][infoOf(metric).key] = winner != nullptr ? Json(winner->label) : Json();
    }
    json["sites"] = Json::array();
    for (const SiteChange& site : comparison.sites) json["sites"].push_back(describeSite(site));
    return json;
}

void print(const Json& json) {
    fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void printComparisonsAsJson(const std::vector<Comparison>& comparisons) {
    Json list = Json::array();
    for (const Comparison& comparison : comparisons) list.push_back(describeComparison(comparison));
    print(list.size() == 1 ? list.front() : Json{{"traces", list}});
}

void printAdviceAsJson(const replay::Advice& advice) {
    constexpr const char* kGrowth[] = {"none", "stops", "slows", "continues"};
    const Row& usual = advice.comparison.rows.front();
    Json json = describeContext(advice.comparison);
    json["tried"] = advice.tried;
    json["untried"] = advice.untried;
    json["grows"] = advice.grows;
    json["recorded"] = describeRow(usual, advice.comparison);
    json["recommendations"] = Json::array();
    for (const replay::Recommendation& recommendation : advice.recommendations) {
        Json entry = describeRow(recommendation.row, advice.comparison);
        const replay::Savings& savings = recommendation.savings;
        entry["saves"] = {{"peak", describeSaving(savings.peak)},
                          {"mean", describeSaving(savings.mean)},
                          {"end", describeSaving(savings.end)}};
        entry["slow"] = savings.areDear();
        entry["environment"] = recommendation.environment;
        entry["build"] = recommendation.build.empty() ? Json() : Json(recommendation.build);
        entry["trim_period_ns"] =
            recommendation.purgePeriod ? Json(raw(*recommendation.purgePeriod)) : Json();
        entry["growth"] = kGrowth[raw(recommendation.growth)];
        json["recommendations"].push_back(entry);
    }
    json["findings"] = Json::array();
    for (const Finding& finding : advice.unreplayed)
        json["findings"].push_back(
            {{"cause", nameOf(finding.cause)}, {"bytes", raw(finding.bytes)}, {"remedy", finding.remedy}});
    json["isolations"] = Json::array();
    for (const replay::CodeChange& change : advice.codeChanges)
        json["isolations"].push_back(
            {{"function", change.function}, {"saved_bytes", raw(change.before - change.after)}});
    print(json);
}

}  // namespace heapscape::cli
