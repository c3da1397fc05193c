#include "analysis/compare/comparison.h"

#include <fmt/format.h>

#include <algorithm>

namespace heapscape::analysis {

void Comparison::note(const std::string& sentence) {
    if (std::find(notes.begin(), notes.end(), sentence) == notes.end()) notes.push_back(sentence);
}

std::optional<Difference> differenceIn(Metric metric, const Row& base, const Row& other) {
    if (base.figures.of(metric).empty() || other.figures.of(metric).empty()) return std::nullopt;
    return differenceBetween(spreadOf(base.figures.of(metric)), spreadOf(other.figures.of(metric)));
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
            const std::optional<Difference> difference = differenceIn(metric, rival, row);
            if (&rival == &row || !difference) continue;
            ++rivals;
            if (difference->isShown() && difference->change < 0) ++beaten;
        }
        if (rivals != 0 && beaten == rivals) return &row;
    }
    return nullptr;
}

}  // namespace heapscape::analysis
