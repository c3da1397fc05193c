#include "analysis/map/time_axis.h"

#include <cmath>

namespace heapscape::map {
namespace {

double eventOf(const Instant& point) {
    return static_cast<double>(raw(point.event));
}

double timeOf(const Instant& point) {
    return static_cast<double>(raw(point.time));
}

using Coordinate = double (*)(const Instant&);

double interpolate(const std::vector<Instant>& clock, double value, Coordinate from, Coordinate to) {
    const auto after = std::partition_point(clock.begin(), clock.end(),
                                            [&](const Instant& point) { return from(point) <= value; });
    if (after == clock.begin()) return to(clock.front());
    if (after == clock.end()) return to(clock.back());
    const Instant& before = *std::prev(after);
    return std::lerp(to(before), to(*after), (value - from(before)) / (from(*after) - from(before)));
}

}  // namespace

TimeAxis::TimeAxis(const ZoomSummary& summary, Nanoseconds startTime, Nanoseconds endTime) {
    clock_.push_back({summary.first, startTime});
    const auto add = [&](EventNumber event, Nanoseconds time) {
        clock_.push_back({std::max(event, clock_.back().event), std::max(time, clock_.back().time)});
    };
    for (const Instant& point : summary.clock) add(point.event, point.time);
    add(summary.end, endTime);
}

double TimeAxis::begin(Across across) const {
    return across == Across::Events ? eventOf(clock_.front()) : timeOf(clock_.front());
}

double TimeAxis::end(Across across) const {
    return std::max(begin(across) + 1,
                    across == Across::Events ? eventOf(clock_.back()) : timeOf(clock_.back()));
}

double TimeAxis::position(Across across, double event) const {
    return across == Across::Events ? event : interpolate(clock_, event, eventOf, timeOf);
}

double TimeAxis::eventAt(Across across, double position) const {
    return across == Across::Events ? position : interpolate(clock_, position, timeOf, eventOf);
}

Nanoseconds TimeAxis::timeAt(double event) const {
    return Nanoseconds{static_cast<uint64_t>(position(Across::Time, event))};
}

Instant TimeAxis::instantAt(Across across, double position) const {
    if (position >= end(across)) return clock_.back();
    position = std::max(position, begin(across));
    // During a pause the next event is still to come.
    const double event =
        across == Across::Events ? std::floor(position) + 1 : std::ceil(eventAt(across, position));
    return {std::min(clock_.back().event, EventNumber{static_cast<uint64_t>(event)}),
            across == Across::Events ? timeAt(event) : Nanoseconds{static_cast<uint64_t>(position)}};
}

double TimeAxis::positionOfInstant(Across across, Instant instant) const {
    // An instant bears the time of the last note, which may be many events earlier.
    if (across == Across::Time)
        return std::min(std::max(timeOf(instant), position(across, eventOf(instant) - 0.5)), end(across));
    if (instant.event >= clock_.back().event) return end(across);
    return std::max(begin(across), eventOf(instant) - 0.5);
}

std::vector<Instant> TimeAxis::instants(Across across, double from, double to, size_t columns) const {
    std::vector<Instant> result(columns);
    const double stride = (to - from) / static_cast<double>(columns);
    for (size_t column = 0; column < columns; ++column) {
        result[column] = instantAt(across, from + (static_cast<double>(column) + 0.5) * stride);
    }
    return result;
}

}  // namespace heapscape::map
