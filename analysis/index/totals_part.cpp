#include "analysis/index/totals_part.h"

#include "analysis/base/amounts.h"
#include "analysis/index/digest.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kLeastLivePoints = 1024;
constexpr uint64_t kLeastTimedPoints = 256;
constexpr Nanoseconds kShortestPeriod = milliseconds(100);
constexpr size_t kMostKernelPoints = 8192;

// The largest power of two that goes `times` times into `length`, or 1.
uint64_t strideFor(uint64_t length, uint64_t times) {
    return std::bit_floor(std::max<uint64_t>(length / times, 1));
}

const KernelPoint& higher(const KernelPoint& a, const KernelPoint& b) {
    return b.anonymous >= a.anonymous ? b : a;
}

}  // namespace

Instant beginningOf(const StreamInfo& stream) {
    return {stream.firstEvent, stream.endTime == Nanoseconds{} ? Nanoseconds{} : stream.startTime};
}

TotalsPart::TotalsPart(const StreamInfo& stream, Grouping grouping, Tally& tally, size_t cuts)
    : stream_(stream), grouping_(grouping), tally_(tally), atCuts_(cuts) {
    const uint64_t periods = raw(excess(stream.endTime, stream.startTime)) / raw(kShortestPeriod);
    sampler_ = {strideFor(stream.events(), kLeastLivePoints),
                Nanoseconds{raw(kShortestPeriod) * strideFor(periods, kLeastTimedPoints)},
                [this](const LivePoint& point, std::optional<Nanoseconds> nextTime) {
                    points_.add({point, nextTime}, tally_.groups());
                }};
}

void TotalsPart::begin(std::span<const LiveBlock> baseline) {
    tally_ = Tally(grouping_, stream_, beginningOf(stream_), baseline);
    clock_.add(beginningOf(stream_));
    sampler_.receive(tally_.point(), std::nullopt);
}

void TotalsPart::resume(ArchiveReader& archive) {
    archive(points_, readings_, clock_);
    tally_.learnEnding(stream_);
    points_.keep([&](const LivePoints::Point& point, const LivePoints::Point&) {
        return point.nextTime ? sampler_.isDue(point.at.time, *point.nextTime)
                              : sampler_.isDue(point.at.event - stream_.firstEvent);
    });
}

void TotalsPart::apply(const Batch& batch) {
    for (const Note& note : batch.notes) {
        clock_.add({note.event, note.time});
        if (note.kind == NoteKind::Resident)
            readings_.add({{note.event, note.time}, note.size, Bytes{note.value}, Bytes{raw(note.address)}});
    }
    tally_.apply(batch, &sampler_);
}

void TotalsPart::describe(Digest& digest) const {
    digest.summary = tally_.summary();
    digest.clock = clock_;

    // The points of the clock are wanted only where those of the events lie far apart.
    LivePoints points = points_;
    points.keep([&](const LivePoints::Point& point, const LivePoints::Point& last) {
        return !point.nextTime ||
               (point.at.event != last.at.event && excess(*point.nextTime, last.at.time) > sampler_.period);
    });
    points.add({tally_.point(), std::nullopt}, tally_.groups());
    points.describe(tally_.groups(), digest.timeline);

    const Bytes probe{property::number(stream_.properties, property::kProbeBytes).value_or(0)};
    digest.timeline.kernel = readings_.points;
    for (KernelPoint& point : digest.timeline.kernel)
        point.shared =
            point.shared > probe ? std::optional(point.shared.value_or(probe) - probe) : std::nullopt;
}

void TotalsPart::LivePoints::add(Point point, const std::vector<GroupTally>& groups) {
    point.lowest = std::min(point.lowest, std::exchange(lowest_, Bytes{UINT64_MAX}));
    point.highest = std::max(point.highest, std::exchange(highest_, Bytes{}));
    groups_.resize(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) groups_[i].set(points_.size(), groups[i].totals);
    points_.push_back(point);
}

void TotalsPart::LivePoints::keep(const std::function<bool(const Point&, const Point&)>& keeps) {
    std::optional<Point> lastKept;
    Bytes lowest{UINT64_MAX};
    Bytes highest;
    const std::vector<uint32_t> heirs = keepPoints(points_, [&](Point& point) {
        lowest = std::min(lowest, point.lowest);
        highest = std::max(highest, point.highest);
        if (lastKept && !keeps(point, *lastKept)) return false;
        point.lowest = std::exchange(lowest, Bytes{UINT64_MAX});
        point.highest = std::exchange(highest, Bytes{});
        lastKept = point;
        return true;
    });
    lowest_ = std::min(lowest_, lowest);
    highest_ = std::max(highest_, highest);
    for (Changes<GroupTotals>& group : groups_) group.follow(heirs);
}

void TotalsPart::LivePoints::describe(const std::vector<GroupTally>& groups, Timeline& timeline) const {
    timeline.live.assign(points_.begin(), points_.end());
    for (size_t i = 0; i < groups_.size(); ++i) {
        if (groups_[i].all().empty()) continue;
        GroupSeries& series = timeline.groups.emplace_back();
        series.id = groups[i].id;
        for (const auto& [point, totals] : groups_[i].all())
            series.points.push_back({points_[point].at, totals});
    }
    std::ranges::sort(timeline.groups, {}, &GroupSeries::id);
}

void TotalsPart::Readings::add(const KernelPoint& point) {
    if (count++ % perPoint != 0) {
        points.back() = higher(points.back(), point);
        return;
    }
    if (points.size() == kMostKernelPoints) {
        for (size_t i = 0; i < kMostKernelPoints / 2; ++i)
            points[i] = higher(points[2 * i], points[2 * i + 1]);
        points.resize(kMostKernelPoints / 2);
        perPoint *= 2;
    }
    points.push_back(point);
}

}  // namespace heapscape::analysis
