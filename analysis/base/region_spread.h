// How far a total from sampled regions may lie from the true one.
//
// Blocks come in clusters, so the unit of chance is the region, and not the block. One region is drawn in
// each run, and runs are drawn independently. One draw cannot show its own run's variance, but half the
// squared difference between two neighbouring runs is, on average, at least the mean of theirs. A heap that
// is alike all over thus gets a narrow margin, and a lone cluster one as wide as itself.
#pragma once

#include <algorithm>
#include <cmath>

#include "formats/error.h"
#include "formats/region_sample.h"

namespace heapscape::analysis {

// Of the normal distribution, for a 95% interval.
constexpr double kQuantile = 1.96;

// The number of the run of regions that holds the address.
constexpr uint64_t runOf(RegionSample sample, Address address) {
    return (raw(address) >> RegionSample::kRegionLog2) / sample.oneIn();
}

constexpr AddressRange regionAround(Address address) {
    const Address begin{raw(address) & ~(raw(RegionSample::kRegion) - 1)};
    return {begin, begin + Bytes{std::min(raw(RegionSample::kRegion), ~raw(begin))}};
}

// Calls visit(piece) for each part of the range that lies in one chosen region. Throws Damage for a range
// that no memory could fill, which would take hours.
template <typename Visit>
void forEachChosen(RegionSample sample, AddressRange range, Visit&& visit) {
    constexpr Bytes kLongest{uint64_t{1} << 42};
    if (range.size() > kLongest) throw Damage("a range of pages is impossibly long");
    for (Address at = range.begin; at < range.end;) {
        const Address end = std::min(regionAround(at).end, range.end);
        if (sample.chooses(at)) visit(AddressRange{at, end});
        at = end;
    }
}

class RegionSpread {
public:
    // Runs must come in rising order. The amount is scaled already.
    void add(uint64_t run, double amount) {
        if (run != run_) {
            const bool isNext = run == run_ + 1;
            squares_ += square(current_ - previous_) + (isNext ? 0 : square(current_));
            previous_ = isNext ? current_ : 0;
            current_ = 0;
            run_ = run;
        }
        current_ += amount;
    }

    double variance(RegionSample sample) const {
        const double unseenShare = 1 - 1 / static_cast<double>(sample.oneIn());
        return (squares_ + square(current_ - previous_) + square(current_)) / 2 * unseenShare;
    }

private:
    static constexpr double square(double value) { return value * value; }

    uint64_t run_ = 0;
    double current_ = 0;
    double previous_ = 0;
    double squares_ = 0;
};

// Half the width of the 95% interval of a total of bytes. It allows for a few full regions that the sample
// has missed altogether, of which no variance can tell.
inline Bytes marginOfTotal(RegionSample sample, double variance) {
    const double region = static_cast<double>(raw(RegionSample::kRegion) * (sample.oneIn() - 1));
    return Bytes{static_cast<uint64_t>(std::min(kQuantile * std::sqrt(variance + region * region), 0x1p62))};
}

}  // namespace heapscape::analysis
