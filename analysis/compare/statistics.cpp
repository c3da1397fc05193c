#include "analysis/compare/statistics.h"

#include <cmath>
#include <numeric>

namespace heapscape::analysis {
namespace {

constexpr double kLeastShare = 0.01;

// The two-sided 95% point of Student's distribution.
double criticalValue(size_t freedom) {
    constexpr double kTable[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
                                 2.201,  2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093, 2.086};
    if (freedom <= std::size(kTable)) return kTable[freedom - 1];
    // The expansion about the normal distribution, right to three places from here on.
    const auto n = static_cast<double>(freedom);
    return 1.95996 + 2.37227 / n + 2.8225 / (n * n);
}

double squaresOf(const Spread& spread) {
    return static_cast<double>(spread.count - 1) * spread.deviation * spread.deviation;
}

}  // namespace

Spread spreadOf(std::span<const double> values) {
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    return {values.size(), mean, values.size() > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

bool Difference::isShown() const {
    return std::abs(change) > margin.value_or(0) && std::abs(change) > kLeastShare * std::abs(base);
}

Difference differenceBetween(const Spread& base, const Spread& other) {
    Difference difference{base.mean, other.mean - base.mean};
    const size_t freedom = base.count + other.count - 2;
    if (freedom == 0) return difference;
    const double variance = (squaresOf(base) + squaresOf(other)) / static_cast<double>(freedom);
    const double weight = 1 / static_cast<double>(base.count) + 1 / static_cast<double>(other.count);
    difference.margin = criticalValue(freedom) * std::sqrt(variance * weight);
    return difference;
}

double marginOf(const Spread& spread) {
    if (spread.count < 2) return 0;
    return criticalValue(spread.count - 1) * spread.deviation / std::sqrt(static_cast<double>(spread.count));
}

}  // namespace heapscape::analysis
