#include "analysis/history/whole_run.h"

#include "analysis/history/point_rows.h"
#include "formats/error.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kMostWindowPoints = 256;

// The value that a series holds at an instant.
template <typename Point>
Point heldAt(const std::vector<Point>& series, Instant at) {
    const auto after = std::ranges::upper_bound(series, at, {}, &Point::at);
    return after == series.begin() ? Point{} : after[-1];
}

HistoryPoint windowPoint(const Timeline& timeline, Instant at, Bytes live) {
    HistoryPoint point{at.time, at.event, live};
    for (const GroupSeries& series : timeline.groups) {
        const HistoryPoint::Group row{raw(series.id), heldAt(series.points, at).totals.live,
                                      heldAt(series.resident, at).resident};
        if (row.live != Bytes{} || row.resident != Bytes{}) point.groups.push_back(row);
    }
    return point;
}

}  // namespace

WholeRun::WholeRun(const Heap& heap, Instant until) {
    try {
        points = heap.reader().history(heap.stream().id);
    } catch (const Damage&) {
        isDamaged = true;
    }
    remembered = points.size();
    if (points.empty()) return;

    const Timeline& timeline = heap.timeline();
    const Nanoseconds spacing{std::max(raw(points.back().time - points.front().time) / remembered,
                                       raw(excess(until.time, points.back().time)) / kMostWindowPoints)};
    // The newest is always kept, so that the run ends where the window does.
    const auto thinned = [&](const auto& series) {
        std::vector<decltype(&series.front())> kept;
        Nanoseconds last = points.back().time;
        for (auto point = series.begin(); point != series.end() && point->at <= until; ++point) {
            const bool isNewest = point + 1 == series.end() || point[1].at > until;
            if (point->at.time <= last || (point->at.time < last + spacing && !isNewest)) continue;
            kept.push_back(&*point);
            last = point->at.time;
        }
        return kept;
    };
    for (const SplitPoint* sample : thinned(timeline.splits))
        points.emplace_back(windowPoint(timeline, sample->at, sample->live)).split = splitRow(sample->split);
    if (points.size() == remembered) {
        for (const LivePoint* point : thinned(timeline.live))
            points.push_back(windowPoint(timeline, point->at, point->live));
    }

    const std::span window = std::span(points).subspan(remembered);
    for (const KernelPoint& reading : timeline.kernel) {
        if (window.empty() || reading.at > until) break;
        const auto after =
            std::ranges::upper_bound(window.subspan(1), reading.at.time, {}, &HistoryPoint::time);
        if (reading.anonymous > after[-1].peak.resident)
            after[-1].peak = {reading.anonymous, reading.at.time};
    }
}

HistoryPoint::Peak WholeRun::rememberedPeak() const {
    HistoryPoint::Peak highest;
    for (const HistoryPoint& point : history()) {
        if (point.peak.resident > highest.resident) highest = point.peak;
    }
    return highest;
}

}  // namespace heapscape::analysis
