#include "analysis/compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/base/amounts.h"
#include "formats/text.h"

namespace heapscape::analysis {

std::string_view nameOf(TrustLevel level) {
    constexpr std::string_view kNames[] = {"confirmed", "unchecked", "refuted", "approximate"};
    return kNames[raw(level)];
}

double Trust::marginIn(Metric metric) const {
    if (!misses || !isOfResidentSize(metric)) return 0;
    if (level != TrustLevel::Confirmed) return real(misses->worst());
    const bool isPeak = metric == Metric::TreePeak || metric == Metric::ProcessPeak ||
                        metric == Metric::PeakResident || metric == Metric::PeakChange;
    return real(isPeak ? misses->peak : metric == Metric::MeanResident ? misses->mean : misses->end);
}

void Trust::acceptWithMargin() {
    if (level == TrustLevel::Refuted && misses) level = TrustLevel::Approximate;
}

std::string Trust::message() const {
    if (level == TrustLevel::Approximate) {
        return fmt::format(
            "{} That is more than 10%, so the miss of {} is added to every margin, and only a larger saving "
            "counts.",
            sentence, formatBytes(misses.value().worst()));
    }
    if (level != TrustLevel::Refuted) return sentence;
    const char* verdict = misses ? "That is more than 10%, and more than any saving, so no winner is named."
                                 : "No winner is named.";
    return fmt::format("{} {} {}", sentence, verdict, remedy);
}

std::string Trust::line() const {
    return fmt::format("Trust: {}. {}", nameOf(level), message());
}

void Comparison::note(const std::string& sentence) {
    if (std::find(notes.begin(), notes.end(), sentence) == notes.end()) notes.push_back(sentence);
}

std::optional<Difference> differenceIn(Metric metric, const Row& base, const Row& other) {
    if (base.figures.of(metric).empty() || other.figures.of(metric).empty()) return std::nullopt;
    Difference difference =
        differenceBetween(spreadOf(base.figures.of(metric)), spreadOf(other.figures.of(metric)));
    // Two samples of regions may err alike, but need not.
    const double ofSamples = std::hypot(base.figures.marginOf(metric), other.figures.marginOf(metric));
    if (ofSamples != 0) difference.margin = difference.margin.value_or(0) + ofSamples;
    return difference;
}

std::optional<Difference> differenceIn(Metric metric, const Row& base, const Row& other,
                                       const Comparison& comparison) {
    std::optional<Difference> difference = differenceIn(metric, base, other);
    const std::optional<Trust>& trust = comparison.trust;
    if (difference && trust && trust->level == TrustLevel::Approximate && trust->marginIn(metric) != 0)
        difference->margin = difference->margin.value_or(0) + trust->marginIn(metric);
    return difference;
}

void weighMissAgainstSavings(Comparison& comparison) {
    if (!comparison.isRefuted()) return;
    Comparison accepted = comparison;
    accepted.trust->acceptWithMargin();
    for (const Metric metric : {Metric::PeakResident, Metric::EndResident}) {
        for (const Row& row : accepted.rows) {
            const std::optional<Difference> difference =
                differenceIn(metric, accepted.rows.front(), row, accepted);
            if (difference && difference->isShown() && difference->change < 0)
                comparison.trust = accepted.trust;
        }
    }
}

std::string describe(const Difference& difference, Unit unit) {
    if (!difference.isShown()) return "no difference shown";
    const auto amount = [&](double value) {
        return difference.base == 0 ? formatAmount(value, unit)
                                    : fmt::format("{:.1f}%", 100 * value / difference.base);
    };
    return (difference.change > 0 ? "+" : "") + amount(difference.change) +
           (difference.margin ? " ± " + amount(*difference.margin) : "");
}

const Row* winnerIn(Metric metric, const Comparison& comparison) {
    if (comparison.isRefuted()) return nullptr;
    for (const Row& row : comparison.rows) {
        size_t rivals = 0;
        size_t beaten = 0;
        for (const Row& rival : comparison.rows) {
            const std::optional<Difference> difference = differenceIn(metric, rival, row, comparison);
            if (&rival == &row || !difference) continue;
            ++rivals;
            if (difference->isShown() && difference->change < 0) ++beaten;
        }
        if (rivals != 0 && beaten == rivals) return &row;
    }
    return nullptr;
}

}  // namespace heapscape::analysis
