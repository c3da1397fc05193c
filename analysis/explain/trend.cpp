// Neither events nor time is enough as an axis. By events, a finished load looks like a leak, and a slow leak
// hides behind a busy start. By time, a service that waits for its first request seems to leap. So a rise is
// looked for by events first, time then says whether it is over, and is searched itself if events show none.
#include "analysis/explain/trend.h"

namespace heapscape::analysis {
namespace {

using Points = std::span<const LivePoint>;

// A rise must be this much and, unless it is straight, a fiftieth of the amount.
constexpr Bytes kLeastRise = mebibytes(1);
constexpr Bytes kLeastLeap = mebibytes(8);
// Most programs take a few MiB as they start, and many then wait.
constexpr Bytes kLeastRestingGrowth = mebibytes(8);
// A shorter pause may be the machine's doing, or the recorder's.
constexpr Nanoseconds kLeastRest = milliseconds(1500);
constexpr Nanoseconds kLeastWork = milliseconds(500);
constexpr Nanoseconds kStartUp = milliseconds(1000);
// The timers of an idle service make fewer calls than this.
constexpr double kLeastCallsPerSecond = 100;
// Two cannot tell a rise from a swing.
constexpr size_t kLeastInspections = 3;

// The run up to an instant, cut into six equal parts by events or by time.
class Sixths {
public:
    using Axis = uint64_t (*)(Instant);
    static constexpr uint64_t kParts = 6;

    Sixths(Points points, Instant at, Axis axis)
        : points_(points),
          axis_(axis),
          begin_(axis(points.front().at)),
          length_(std::max(axis(at), begin_) - begin_) {}

    // The last point that is not after the part's beginning.
    const LivePoint& startOf(uint64_t part) const {
        const auto reached = [&](const LivePoint& point) { return axis_(point.at) <= edge(part); };
        return *std::prev(std::partition_point(points_.begin() + 1, points_.end(), reached));
    }

    // From the trough of the fourth part to that of the last.
    Bytes rise() const {
        if (length_ < kParts) return {};
        const Bytes risen = excess(trough(5), trough(3));
        if (risen < kLeastRise || (risen < fraction(trough(5), 50) && !isStraight())) return {};
        if (risen < fraction(trough(5), 5) && isLevellingOff()) return {};
        if (risen >= fraction(trough(5), 10)) return risen;
        // A full cache wanders by a few percent. So a small rise must not merely make up for a dip, nor rest
        // on an idle last part, which has no troughs.
        const bool followsDip = trough(2) > trough(3) + fraction(risen, 2);
        const bool endsIdle =
            points_.back().at.event - startOf(5).at.event < (startOf(4).at.event - startOf(3).at.event) / 10;
        return followsDip || endsIdle ? Bytes{} : risen;
    }

    // Whether the trough between those two lies well between them, as it does not after a single jump.
    bool isGradual() const {
        return std::min(excess(trough(4), trough(3)), excess(trough(5), trough(4))) >= fraction(rise(), 10);
    }

    // Whether it gained at much the same rate in each part of the second half, right to the end.
    bool isEven() const {
        const auto [least, most] = std::ranges::minmax(gains());
        return least >= fraction(most, 3);
    }

    // The point of the fourth part from which the amount has risen as the troughs have. Where it swings, that
    // is in the same phase as the last point, so that the two heaps can be compared.
    const LivePoint& likeTheLast() const {
        const Bytes wanted = excess(points_.back().live, rise() + fraction(rise(), 4));
        const auto nearer = [&](const LivePoint& a, const LivePoint& b) {
            return apart(a.live, wanted) < apart(b.live, wanted);
        };
        return *std::min_element(&startOf(3), &startOf(4) + 1, nearer);
    }

    // In the last part, by half above any earlier high. Troughs are too slow to show that.
    Bytes leap() const {
        Bytes high;
        for (const LivePoint& point : Points(points_.data(), &startOf(kParts - 1) + 1))
            high = std::max(high, point.highest);
        const Bytes now = points_.back().live;
        return now >= high + std::max(kLeastLeap, fraction(high, 2)) ? now - high : Bytes{};
    }

    Bytes trough(uint64_t part) const {
        const LivePoint* point = &startOf(part);
        Bytes lowest = point->live;
        for (; point != &points_.back() && axis_(point->at) < edge(part + 1); ++point)
            lowest = std::min(lowest, point[1].lowest);
        return lowest;
    }

private:
    // In each part of the second half.
    std::array<Bytes, 3> gains() const {
        return {excess(trough(4), trough(3)), excess(trough(5), trough(4)),
                excess(points_.back().live, trough(5))};
    }

    // So even that it is no wander, however large the steady amount below it.
    bool isStraight() const {
        const auto [least, most] = std::ranges::minmax(gains());
        return least >= std::max(kLeastRise, most - fraction(most, 4)) &&
               trough(3) >= trough(2) + fraction(least, 2);
    }

    // Each part gains clearly less than the one before, as a cache does that is nearly full.
    bool isLevellingOff() const {
        const auto [first, second, third] = gains();
        return real(second) < 0.8 * real(first) && real(third) < 0.8 * real(second) &&
               third < fraction(first, 2);
    }

    uint64_t edge(uint64_t part) const {
        return begin_ + length_ / kParts * part + length_ % kParts * part / kParts;
    }

    Points points_;
    Axis axis_;
    uint64_t begin_;
    uint64_t length_;
};

Sixths byEvents(Points points, Instant at) {
    return {points, at, [](Instant instant) { return raw(instant.event); }};
}

Sixths byTime(Points points, Instant at) {
    return {points, at, [](Instant instant) { return raw(instant.time); }};
}

Rise measureRise(Bytes risen, const LivePoint& from, Points points, Instant at, bool isGradual) {
    const Bytes level = excess(points.back().live, fraction(risen, 10));
    const LivePoint* reached = &points.back();
    while (reached != &from && reached->lowest >= level && reached[-1].live >= level) --reached;
    return {from, risen, reached->at, timeBetween(reached->at, at), isGradual};
}

// Level for as long as it had been rising.
bool isLevel(const Rise& rise, Instant at, Nanoseconds least) {
    return rise.levelFor >= least && raw(rise.levelFor) >= raw(timeBetween(rise.from.at, at)) / 2;
}

// A parent that starts its workers, and then only waits for them, has finished loading.
bool hasWorkers(const Heap& heap, Instant from, Instant to) {
    constexpr uint64_t kLeastCalls = 100;
    const bool isSample = !heap.summary().sample.isWhole();  // which may lack all of a worker's calls
    // The end of a rise is known only roughly.
    const Nanoseconds loaded = from.time - Nanoseconds{raw(timeBetween(heap.summary().begin, from)) / 2};
    return std::ranges::any_of(heap.reader().streams(), [&](const StreamInfo& child) {
        const Nanoseconds common =
            excess(std::min(child.endTime, to.time), std::max(child.startTime, from.time));
        return child.parent == heap.stream().id && child.beginning == Beginning::Forked &&
               child.startTime >= loaded && (isSample || child.events() >= kLeastCalls) &&
               raw(common) >= raw(timeBetween(from, to)) / 2;
    });
}

double callsPerSecond(const Heap& heap, Nanoseconds from, Nanoseconds to) {
    const EventNumber end = heap.summary().end.event;
    const uint64_t calls =
        heap.clock().eventAfter(to, end) - heap.clock().eventAfter(std::min(from, to), end);
    return static_cast<double>(calls * heap.summary().sample.oneIn()) * 1e9 /
           static_cast<double>(std::max<uint64_t>(raw(excess(to, from)), 1));
}

// Whether calls at that rate are a trickle, such as health checks, after a long spell of serving. Loading
// data is far busier than serving, and so is no measure.
bool isTrickle(const Heap& heap, double rate, Instant spellEnd) {
    constexpr double kRateOfLoading = 100'000;
    const Nanoseconds half{raw(timeBetween(heap.summary().begin, spellEnd)) / 2};
    const double before = callsPerSecond(heap, spellEnd.time - half, spellEnd.time);
    return half >= kStartUp && before < kRateOfLoading && rate < before / 20;
}

// The ends of the stretch are left out, where the last request and the exit handlers may lie.
bool worksBetween(const Heap& heap, Instant from, Instant to) {
    constexpr double kLeastCallsAfterStartUp = 4.5;
    const Nanoseconds quarter{raw(timeBetween(from, to)) / 4};
    const double rate = callsPerSecond(heap, from.time + quarter, to.time - quarter);
    const bool followsStartUp = timeBetween(heap.summary().begin, from) < kStartUp &&
                                timeBetween(from, to) >= kLeastRest &&
                                rate * static_cast<double>(2 * raw(quarter)) / 1e9 >= kLeastCallsAfterStartUp;
    return (rate > kLeastCallsPerSecond && !isTrickle(heap, rate, from)) || followsStartUp ||
           hasWorkers(heap, from, to);
}

// The course without the level stretch at its end, but with that stretch's first point.
Points beforePlateau(Points points) {
    const Bytes level = points.back().live;
    const Bytes tolerance = fraction(level, 50);
    while (points.size() > 1 && apart(points[points.size() - 2].live, level) <= tolerance &&
           points.back().highest - points.back().lowest <= tolerance + tolerance)
        points = points.first(points.size() - 1);
    return points;
}

// A table that is filled in one go keeps much of what it allocates, and is done in a moment.
bool isLoad(const Heap& heap, const Rise& rise) {
    constexpr double kFlatOut = 0.15;  // bytes a nanosecond
    const LivePoint& from = heap.timeline().pointBefore(rise.from.at.event);
    const LivePoint& to = heap.timeline().pointBefore(rise.reached.event);
    const uint64_t calls = to.at.event - from.at.event;
    const uint64_t frees = calls - std::min(calls, to.allocations - from.allocations);
    const uint64_t took = raw(timeBetween(heap.atEvent(rise.from.at.event), rise.reached));
    const bool isFlatOut = real(rise.risen) >= kFlatOut * static_cast<double>(took);
    return frees <= calls * 2 / 5 && took < raw(rise.levelFor) / (isFlatOut ? 4 : 16);
}

// A rise that went on, at an even rate, until the program ran out of work.
std::optional<Rise> restingGrowth(const Heap& heap, Points points, Instant at) {
    points = beforePlateau(points);
    const Instant until = points.back().at;
    const bool hasManyCalls = at.event - until.event > (at.event - heap.summary().begin.event) / 10 + 100;
    if (until.time >= at.time || hasManyCalls || worksBetween(heap, until, at)) return std::nullopt;
    if (excess(points.back().live, points.front().live) < kLeastRestingGrowth) return std::nullopt;
    for (const Sixths& sixths : {byEvents(points, until), byTime(points, until)}) {
        if (sixths.rise() == Bytes{} || !sixths.isEven()) continue;
        const Rise rise{sixths.likeTheLast(), sixths.rise(), until, timeBetween(until, at), true, true};
        return isLoad(heap, rise) ? std::nullopt : std::optional(rise);
    }
    return std::nullopt;
}

// Inspections are few, and show no work between them.
std::optional<Rise> riseAcrossInspections(Points points, Instant at) {
    if (points.size() < kLeastInspections) return std::nullopt;
    if (points.size() > Sixths::kParts) {
        const Sixths time = byTime(points, at);
        if (time.rise() == Bytes{} || !time.isGradual()) return std::nullopt;
        return Rise{time.likeTheLast(), time.rise(), at, {}, true};
    }
    points = points.last(std::max(kLeastInspections, points.size() - 1));
    const Bytes risen = excess(points.back().live, points.front().live);
    const auto stalls = [&](const LivePoint& before, const LivePoint& after) {
        return excess(after.live, before.live) < fraction(risen, 4 * points.size());
    };
    if (risen < std::max(kLeastRise, fraction(points.back().live, 200)) ||
        std::ranges::adjacent_find(points, stalls) != points.end())
        return std::nullopt;
    return Rise{points.front(), risen, at, {}, true};
}

}  // namespace

std::optional<Rise> riseOf(const Course& course, Instant at) {
    if (course.empty()) return std::nullopt;
    const Sixths events = byEvents(course, at);
    std::optional<Rise> rise;
    if (events.rise() != Bytes{} && (events.isGradual() || events.rise() >= fraction(events.trough(5), 4))) {
        rise = measureRise(events.rise(), events.likeTheLast(), course, at, events.isGradual());
    } else if (events.leap() != Bytes{}) {
        rise = measureRise(events.leap(), events.startOf(5), course, at, false);
    }
    if (rise && rise->isGradual && !isLevel(*rise, at, kLeastWork)) return rise;
    if (timeBetween(course.front().at, at) < kLeastRest) return rise;
    const Sixths time = byTime(course, at);
    if (time.rise() == Bytes{} || !time.isGradual()) return rise;
    return measureRise(time.rise(), time.likeTheLast(), course, at, true);
}

std::optional<Rise> growthOf(const Heap& heap, const Course& course, Instant at) {
    if (course.empty()) return std::nullopt;
    if (heap.isInspection()) return riseAcrossInspections(course, at);
    std::optional<Rise> rise = riseOf(course, at);
    if (rise && isLevel(*rise, at, kLeastWork) && worksBetween(heap, rise->reached, at)) return std::nullopt;
    if (rise && isLevel(*rise, at, kLeastWork) && isLoad(heap, *rise)) return std::nullopt;
    if (rise && !isLevel(*rise, at, kLeastRest)) {
        rise->isResting = isLevel(*rise, at, kLeastWork);
        return rise;
    }
    return restingGrowth(heap, course, at);
}

bool showsTrend(const Heap& heap, Instant at) {
    return !heap.isInspection() || liveCourse(heap, at).size() >= kLeastInspections;
}

std::optional<Rise> growthAt(const Heap& heap, Instant at) {
    return growthOf(heap, liveCourse(heap, at), at);
}

}  // namespace heapscape::analysis
