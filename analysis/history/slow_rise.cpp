#include "analysis/history/slow_rise.h"

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "analysis/base/amounts.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kLeastInPart = 4;
// The first sixth of a run is its start-up.
constexpr size_t kStartUpShare = 6;
// In standard errors of a floor.
constexpr double kLeastSignificance = 5;

double hoursOf(Nanoseconds time) {
    return static_cast<double>(raw(time)) / 3600e9;
}

double middleOf(std::vector<double> values) {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::ranges::nth_element(values, middle);
    return *middle;
}

// The amounts less a slope, lowest first.
std::vector<double> levelled(Amounts amounts, double bytesPerHour) {
    std::vector<double> values;
    for (const AmountAt& each : amounts)
        values.push_back(real(each.amount) - bytesPerHour * hoursOf(each.time - amounts.front().time));
    std::ranges::sort(values);
    return values;
}

// The run in equal parts of time, of which the last four are judged.
class RunParts {
public:
    RunParts(Amounts amounts, size_t count) : parts_(count) {
        const uint64_t length = raw(amounts.back().time - amounts.front().time) / count + 1;
        const Nanoseconds start = amounts.front().time;
        for (size_t part = 0; part < count; ++part) {
            const Nanoseconds end = start + Nanoseconds{length * (part + 1)};
            const auto size = std::ranges::lower_bound(amounts, end, {}, &AmountAt::time) - amounts.begin();
            parts_[part] = amounts.first(static_cast<size_t>(size));
            amounts = amounts.subspan(static_cast<size_t>(size));
        }
    }

    bool isSparse() const {
        return std::ranges::any_of(std::span(parts_).subspan(first() - 1),
                                   [](Amounts part) { return part.size() < kLeastInPart; });
    }

    std::optional<SlowRise> rise(Bytes least) const {
        if (isSparse()) return std::nullopt;
        if (risen() < real(least) || !isEvenEnough() || !isNewGround()) return std::nullopt;
        const Amounts judged(parts_[first()].begin(), parts_.back().end());
        const Rate rate = rateOf(judged);
        const double error = errorOfFloors(rate);
        if (rate.bytesPerHour <= 0 || risen() < kLeastSignificance * error) return std::nullopt;
        if (isLevellingOff(error) || hasStopped(rate)) return std::nullopt;
        return SlowRise{judged.front().time, wholeBytes(floorOf(first())), rate};
    }

private:
    size_t first() const { return parts_.size() - 4; }
    // The second lowest, since one reading may have caught a cache as it was emptied.
    double floorOf(size_t part) const { return levelled(parts_[part], 0)[1]; }
    double gainAfter(size_t part) const { return floorOf(part + 1) - floorOf(part); }
    double risen() const { return floorOf(parts_.size() - 1) - floorOf(first()); }

    // The smaller it is beside the amount, the more it could be the wandering of a full cache.
    bool isEvenEnough() const {
        const std::array gains = {gainAfter(first()), gainAfter(first() + 1), gainAfter(first() + 2)};
        const auto [least, most] = std::ranges::minmax(gains);
        const double share = risen() / floorOf(parts_.size() - 1);
        if (share >= 0.1) return least >= risen() / 8;
        return least >= most * (share >= 0.02 ? 0.5 : 0.75) && gainAfter(first() - 1) >= least / 2;
    }

    // As a cache does that is nearly full.
    bool isLevellingOff(double error) const {
        const double early = gainAfter(first());
        const double late = gainAfter(first() + 2);
        const double middle = gainAfter(first() + 1);
        const bool slowsThroughout = late < middle && middle < early && 0.85 * early < gainAfter(first() - 1);
        if (slowsThroughout && late < early / 2 && early - late > 3 * error) return true;
        // A small piece of a curve looks straight, so it is held against the piece before it, which must be
        // known.
        const size_t before = first() - 3;
        return first() > 3 &&
               (parts_[before].size() < 2 || floorOf(first()) - floorOf(before) > 1.1 * risen());
    }

    // A swing can hide the rise from the slope, and chance from the floors of so few readings.
    bool hasStopped(Rate rate) const {
        const Amounts last = parts_.back();
        const Rate late = rateOf(last);
        const double gain =
            levelled(last.subspan(last.size() / 2), 0)[0] - levelled(last.first(last.size() / 2), 0)[0];
        return late.bytesPerHour + late.margin < rate.bytesPerHour / 3 &&
               gain < rate.over(last.back().time - last.front().time) / 6;
    }

    bool isNewGround() const {
        for (size_t part = parts_.size() / kStartUpShare; part < first(); ++part) {
            if (parts_[part].size() >= 2 && floorOf(part) > floorOf(first()) + risen() / 2) return false;
        }
        return true;
    }

    // The lowest readings of a part lie about as far apart as its floor is uncertain.
    double errorOfFloors(Rate rate) const {
        double sum = 0;
        for (const Amounts part : std::span(parts_).subspan(first())) {
            const std::vector<double> values = levelled(part, rate.bytesPerHour);
            sum += (values[kLeastInPart - 1] - values[0]) / 2;
        }
        return sum / 4;
    }

    std::vector<Amounts> parts_;
};

// The top of a swing falls between two readings. If the three before it rose, the rise may have gone on until
// the next, though for no longer than it was seen.
double topAfter(Amounts amounts, size_t i) {
    const double last = real(amounts[i].amount);
    if (i < 2 || i + 1 == amounts.size() || amounts[i + 1].amount >= amounts[i].amount) return last;
    const auto slopeTo = [&](size_t to) {
        return (real(amounts[to].amount) - real(amounts[to - 1].amount)) /
               hoursOf(amounts[to].time - amounts[to - 1].time + Nanoseconds{1});
    };
    size_t first = i;
    while (first > 0 && amounts[first - 1].amount < amounts[first].amount) --first;
    const Nanoseconds unseen =
        std::min(amounts[i + 1].time - amounts[i].time, amounts[i].time - amounts[first].time);
    return last + std::max(std::min(slopeTo(i), slopeTo(i - 1)), 0.0) * hoursOf(unseen);
}

bool hasLongGap(Amounts amounts) {
    const uint64_t length = raw(amounts.back().time - amounts.front().time);
    const auto isLong = [&](const AmountAt& one, const AmountAt& next) {
        return raw(next.time - one.time) > length / 4;
    };
    return std::ranges::adjacent_find(amounts, isLong) != amounts.end();
}

// A stretch without readings, as when the machine slept, must not hide what all the others show. So one of up
// to a quarter of the run is crossed by a straight line. The rate is still that of the real readings.
std::optional<SlowRise> riseAcrossGaps(Amounts amounts, Bytes least) {
    if (!canShowSlowRise(amounts)) return std::nullopt;
    const uint64_t length = raw(amounts.back().time - amounts.front().time);
    const uint64_t spacing = length / (kStartUpShare * (kLeastInPart + 1)) + 1;
    std::vector<AmountAt> bridged = {amounts.front()};
    for (const AmountAt& next : amounts.subspan(1)) {
        const AmountAt last = bridged.back();
        const uint64_t gap = raw(next.time - last.time);
        for (uint64_t step = spacing; step < gap; step += spacing) {
            const double share = static_cast<double>(step) / static_cast<double>(gap);
            bridged.push_back({last.time + Nanoseconds{step},
                               wholeBytes(std::lerp(real(last.amount), real(next.amount), share))});
        }
        bridged.push_back(next);
    }
    const std::optional<SlowRise> rise = RunParts(bridged, kStartUpShare).rise(least);
    if (!rise) return std::nullopt;
    const Amounts judged(std::ranges::lower_bound(amounts, rise->from, {}, &AmountAt::time), amounts.end());
    const Rate rate = rateOf(judged);
    if (judged.size() < 3 * kLeastInPart || rate.bytesPerHour <= 2 * rate.margin) return std::nullopt;
    return SlowRise{judged.front().time, rise->floor, rate};
}

}  // namespace

Rate rateOf(Amounts amounts) {
    std::vector<double> slopes;
    double meanHours = 0;
    for (size_t i = 0; i < amounts.size(); ++i) {
        meanHours += hoursOf(amounts[i].time) / static_cast<double>(amounts.size());
        for (const AmountAt& earlier : amounts.first(i)) {
            if (earlier.time >= amounts[i].time) continue;
            slopes.push_back((real(amounts[i].amount) - real(earlier.amount)) /
                             hoursOf(amounts[i].time - earlier.time));
        }
    }
    if (slopes.empty()) return {};
    const double slope = middleOf(std::move(slopes));

    // The scatter about the line, from the median distance. Twice the standard error, and a little more
    // because a median is less exact than least squares.
    constexpr double kDeviationsPerMedianDistance = 1.48;
    constexpr double kErrorsInMargin = 2.2;
    std::vector<double> distances = levelled(amounts, slope);
    const double level = middleOf(distances);
    for (double& distance : distances) distance = std::abs(distance - level);
    double spread = 0;
    for (const AmountAt& each : amounts) spread += std::pow(hoursOf(each.time) - meanHours, 2);
    return {slope, kErrorsInMargin * kDeviationsPerMedianDistance * middleOf(distances) / std::sqrt(spread)};
}

Rate rateUntilLast(Amounts amounts) {
    if (amounts.size() < 3) return rateOf(amounts);
    const Amounts early = amounts.first(amounts.size() - 1);
    const double hours = hoursOf(amounts.back().time - early.front().time);
    if (hoursOf(amounts.back().time - early.back().time) <= hours / 4) return rateOf(amounts);
    // The last reading may have fallen anywhere in a swing as wide as those of the others.
    const std::vector<double> starts = levelled(early, rateOf(early).bytesPerHour);
    return {(real(amounts.back().amount) - middleOf(starts)) / hours,
            (starts.back() - starts.front()) / hours};
}

std::string describeRate(double bytesPerHour, Nanoseconds length) {
    const double hours = hoursOf(length);
    const auto [unit, name] = hours >= 48          ? std::pair(24.0, " a day")
                              : hours >= 1.0 / 6   ? std::pair(1.0, " an hour")
                              : hours >= 1.0 / 180 ? std::pair(1.0 / 60, " a minute")
                                                   : std::pair(1.0 / 3600, " a second");
    return formatBytes(wholeBytes(bytesPerHour * unit)) + name;
}

bool canShowSlowRise(Amounts amounts) {
    return amounts.size() >= kStartUpShare * kLeastInPart && !hasLongGap(amounts);
}

std::optional<SlowRise> slowRiseOf(Amounts amounts, Bytes least) {
    if (amounts.empty()) return std::nullopt;
    // The finer cuts find a leak that began late.
    for (const size_t parts : {6U, 12U, 24U}) {
        if (const std::optional<SlowRise> rise = RunParts(amounts, parts).rise(least)) return rise;
    }
    return RunParts(amounts, kStartUpShare).isSparse() ? riseAcrossGaps(amounts, least) : std::nullopt;
}

size_t swingsBetween(Amounts amounts, Bytes low, Bytes high) {
    size_t swings = 0;
    bool wasLow = false;
    bool wasHigh = false;
    for (size_t i = amounts.size() / kStartUpShare; i < amounts.size(); ++i) {
        if (amounts[i].amount <= low) {
            swings += std::exchange(wasHigh, false) ? 1U : 0U;
            wasLow = true;
        }
        if (topAfter(amounts, i) >= real(high)) {
            wasHigh = wasLow;
        }
    }
    return swings;
}

}  // namespace heapscape::analysis
