#include "analysis/compare/gate.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::optional<double> parseNumber(std::string_view text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || end != text.end() || !std::isfinite(number) || number < 0)
        return std::nullopt;
    return number;
}

std::optional<double> parseAmount(std::string_view text, Unit unit) {
    if (const auto number = parseNumber(text)) return number;
    if (const auto bytes = parseBytes(text); bytes && unit == Unit::Bytes)
        return static_cast<double>(raw(*bytes));
    if (const auto time = parseDuration(text); time && unit == Unit::Nanoseconds)
        return static_cast<double>(raw(*time));
    return std::nullopt;
}

}  // namespace

Gate::Gate(const std::string& text) : text_(printable(text)) {
    const auto refuse = [&](const std::string& cause, const std::string& remedy) {
        throw Error("--fail-if '" + text + "'", cause, remedy);
    };
    constexpr const char* kExamples =
        "write one like 'process_peak_bytes > +5%' or 'process_peak_bytes > 200M'";
    std::string compact = text;
    std::erase(compact, ' ');
    const size_t relation = compact.find_first_of("<>");
    if (relation == std::string::npos) refuse("that is not a condition", kExamples);
    direction_ = compact[relation] == '>' ? 1 : -1;

    const std::string key = compact.substr(0, relation);
    const std::span<const MetricInfo> metrics = allMetrics();
    const auto info =
        std::find_if(metrics.begin(), metrics.end(), [&](const MetricInfo& one) { return key == one.key; });
    if (info == metrics.end())
        refuse("there is no figure named '" + key + "'",
               "use a key of `diff --json`, such as process_peak_bytes or tree_peak_bytes");
    metric_ = info->metric;

    std::string_view amount = std::string_view(compact).substr(relation + 1);
    const double sign = amount.starts_with('-') ? -1 : 1;
    isShare_ = amount.ends_with('%');
    if (isShare_) amount.remove_suffix(1);
    isChange_ = amount.starts_with('+') || amount.starts_with('-');
    if (isChange_) amount.remove_prefix(1);
    const std::optional<double> limit = isShare_ ? parseNumber(amount) : parseAmount(amount, info->unit);
    if (!limit) refuse("its limit is not an amount", kExamples);
    if (isShare_ && !isChange_) refuse("a percentage needs its sign", kExamples);
    limit_ = sign * *limit / (isShare_ ? 100 : 1);
}

GateFinding Gate::judge(const Row& first, const Row& row) const {
    const std::string subject = fmt::format("'{}' for {}", text_, printable(row.label));
    std::optional<Difference> difference = differenceIn(metric_, isChange_ ? first : row, row);
    if (row.isPartial || (isChange_ && first.isPartial))
        return {GateOutcome::Inconclusive, subject + " is inconclusive: a trace is damaged"};
    if (!difference) return {GateOutcome::Inconclusive, subject + " is inconclusive: the figure is unknown"};
    if (!isChange_)
        difference = {0, difference->base,
                      marginOf(spreadOf(row.figures.of(metric_))) + row.figures.marginOf(metric_)};

    const double excess = direction_ * (difference->change - limit_ * (isShare_ ? difference->base : 1));
    const double margin = difference->margin.value_or(0);
    const Unit unit = infoOf(metric_).unit;
    std::string found = formatAmount(difference->change, unit);
    if (margin != 0) found += " ± " + formatAmount(margin, unit);
    if (isChange_) found = fmt::format("a change of {} from {}", found, formatAmount(difference->base, unit));
    if (excess > margin) return {GateOutcome::Regression, fmt::format("{} holds: {}", subject, found)};
    if (excess <= -margin) return {GateOutcome::Passed, {}};
    const bool isOfSample = first.figures.marginOf(metric_) + row.figures.marginOf(metric_) != 0;
    return {GateOutcome::Inconclusive,
            fmt::format("{} is inconclusive: {}; {}", subject, found,
                        isOfSample ? "record with a lower --regions" : "raise --rounds")};
}

std::vector<GateFinding> Gate::apply(const Comparison& comparison) const {
    const auto undecided = [&](const char* reason) {
        return std::vector<GateFinding>{
            {GateOutcome::Inconclusive, fmt::format("'{}' is inconclusive: {}", text_, reason)}};
    };
    if (comparison.isRefuted() || (comparison.trust && comparison.trust->level == TrustLevel::Approximate))
        return undecided("replays of this trace fail the trust check");
    if (isChange_ && comparison.rows.size() < 2) return undecided("there is no second row");
    std::vector<GateFinding> findings;
    for (size_t i = isChange_ ? 1 : 0; i < comparison.rows.size(); ++i) {
        if (!comparison.rows[i].failure.empty()) continue;
        if (GateFinding finding = judge(comparison.rows[0], comparison.rows[i]);
            finding.outcome != GateOutcome::Passed)
            findings.push_back(std::move(finding));
    }
    return findings;
}

}  // namespace heapscape::analysis
