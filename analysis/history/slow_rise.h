// Whether an amount grows over a long run, and how fast, from a hundred or so readings of it.
//
// The readings are of single instants, so they fall anywhere in a service's swings. As within a window, it is
// therefore the floor that must rise: evenly, by more than chance would move it, to a level that it has not
// had before, and right to the end. So a load that comes back each day is no rise.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "formats/types.h"

namespace heapscape::analysis {

struct AmountAt {
    Nanoseconds time;
    Bytes amount;
};
// In order of time.
using Amounts = std::span<const AmountAt>;

struct Rate {
    double bytesPerHour = 0;
    double margin = 0;  // half the width of its 95% interval

    double over(Nanoseconds time) const { return bytesPerHour * static_cast<double>(raw(time)) / 3600e9; }
};

// The median of the slopes between all pairs, which a few bursts do not move.
Rate rateOf(Amounts amounts);
// The same, for readings of which the last may come long after the rest. The median would not heed that one,
// and would pass the rate of the early readings off as that of the whole time.
Rate rateUntilLast(Amounts amounts);
// "12.0 MiB an hour", in a unit of time that suits a measurement of this length.
std::string describeRate(double bytesPerHour, Nanoseconds length);

struct SlowRise {
    Nanoseconds from;  // it has risen at least since then
    Bytes floor;       // at that time
    Rate rate;
};

// A rise of at least so much.
std::optional<SlowRise> slowRiseOf(Amounts amounts, Bytes least);

// How often the amount has gone from `low` or less to `high` or more and back, after its start-up.
size_t swingsBetween(Amounts amounts, Bytes low, Bytes high);

// False if the readings are too few, or leave out too much of the run, for the lack of a rise to mean
// anything.
bool canShowSlowRise(Amounts amounts);

}  // namespace heapscape::analysis
