#include "analysis/history/history_keeper.h"

#include "analysis/history/point_taker.h"

namespace heapscape::analysis {
namespace {

constexpr HistoryLimits kLeastHistory{48, 24};
constexpr HistoryLimits kMostHistory{256, 256};
// With its share of the groups and mappings, and of the file's unused space.
constexpr uint64_t kBytesPerSource = 16;
constexpr Nanoseconds kShortestCell = milliseconds(50);
// A point costs about a fiftieth of this, so the history takes at most that share of a core.
constexpr Nanoseconds kPausePerBlock{10'000};

// Where a point could be taken.
struct Occasion {
    Instant at;
    std::optional<PageSampleInfo> sample{};
    bool isNewHigh = false;
};

Bytes residentOf(const HistoryPoint& point) {
    return point.split ? point.split->total : Bytes{};
}

void raisePeak(HistoryPoint& point, HistoryPoint::Peak peak) {
    if (peak.resident > point.peak.resident) point.peak = peak;
}

class HistoryKeeper {
public:
    HistoryKeeper(const TraceReader& reader, const StreamInfo& stream, size_t segments, HistoryLimits limits)
        : reader_(reader),
          stream_(stream),
          leaving_(std::span(reader.segments(stream.id)).first(segments)),
          cut_{leaving_.back().end(), reader.segments(stream.id).at(segments).time},
          limits_(limits),
          before_(reader.history(stream.id)),
          points_(before_) {
        const Nanoseconds age = excess(stream.endTime, points_.empty() ? stream.startTime : points_[0].time);
        cellLength_ = std::bit_ceil(std::max(raw(age) / limits.cells, raw(kShortestCell)));
    }

    HistoryChange plan() && {
        takePoints();
        notePeaks();
        thin();
        HistoryChange change;
        for (const HistoryPoint& old : before_) {
            if (!std::ranges::binary_search(points_, old.time, {}, &HistoryPoint::time))
                change.dropped.push_back(old.time);
        }
        for (HistoryPoint& point : points_) {
            const auto old = std::ranges::lower_bound(before_, point.time, {}, &HistoryPoint::time);
            if (old == before_.end() || *old != point) change.stored.push_back(std::move(point));
        }
        return change;
    }

private:
    uint64_t cellOf(Nanoseconds time) const { return raw(time) / cellLength_; }

    // The page samples that are about to go or, for a stream that has none, the segments' beginnings.
    std::vector<Occasion> occasions() const {
        std::vector<Occasion> all;
        const std::vector<PageSampleInfo> samples = reader_.pageSamples(stream_.id);
        for (const PageSampleInfo& sample : samples) {
            if (const Instant at{sample.event, sample.time}; at < cut_) all.push_back({at, sample});
        }
        markNewHigh(all);
        const bool willHaveSamples = !points_.empty() && (!samples.empty() || points_.back().split);
        if (all.empty() && !willHaveSamples) {
            for (const SegmentInfo& segment : leaving_) all.push_back({{segment.first, segment.time}});
        }
        return all;
    }

    // Pages outlast the blocks that filled them, so the sample before the highest may have more of those.
    void markNewHigh(std::vector<Occasion>& sampled) const {
        const auto sizeOf = [](const Occasion& occasion) { return occasion.sample.value().anonymous; };
        if (sampled.empty()) return;
        Bytes high;
        for (const HistoryPoint& point : points_) high = std::max(high, residentOf(point));
        high += fraction(high, 10);
        const Bytes highest = sizeOf(std::ranges::max(sampled, {}, sizeOf));
        const auto top = std::ranges::find_if(
            sampled, [&](const Occasion& each) { return sizeOf(each) >= highest - fraction(highest, 50); });
        top->isNewHigh = sizeOf(*top) > high;
        if (top != sampled.begin()) top[-1].isNewHigh = sizeOf(top[-1]) > high;
    }

    bool isDue(const Occasion& occasion, size_t blocks) const {
        if (points_.empty()) return true;
        const Nanoseconds last = points_.back().time;
        if (occasion.at.time <= last) return false;
        return occasion.isNewHigh || (cellOf(occasion.at.time) > cellOf(last) &&
                                      raw(occasion.at.time - last) >= blocks * raw(kPausePerBlock));
    }

    void takePoints() {
        std::optional<PointTaker> taker;
        const size_t storedBlocks = (reader_.baselineParts(stream_.id) - 1) * kSegmentEvents;
        for (const Occasion& occasion : occasions()) {
            if (!isDue(occasion, taker ? taker->blocksHeld() : storedBlocks)) continue;
            if (!taker) taker.emplace(reader_, stream_);
            points_.push_back(take(*taker, occasion));
        }
    }

    // The process ran on while its pages were walked. If it grew meanwhile, the walk's end fits them better.
    HistoryPoint take(PointTaker& taker, const Occasion& occasion) const {
        std::optional<PageSample> sample;
        if (occasion.sample) sample = reader_.readPageSample(stream_.id, *occasion.sample);
        taker.advanceTo(occasion.at);
        HistoryPoint point = taker.take(occasion.at.time, sample, limits_.sources);
        if (!sample) return point;
        const size_t blocks = taker.blocksHeld();
        taker.advanceTo(std::min(Instant{sample->info.endEvent, point.time}, cut_));
        if (taker.blocksHeld() > blocks + blocks / 50)
            point = taker.take(point.time, sample, limits_.sources);
        point.peak = {sample->info.anonymous, point.time};
        return point;
    }

    void notePeaks() {
        for (const SegmentInfo& segment : leaving_) {
            for (const Note& note : reader_.readNotes(stream_.id, segment)) {
                if (note.kind != NoteKind::Resident && note.kind != NoteKind::HighWater) continue;
                const auto after = std::ranges::upper_bound(points_.begin() + 1, points_.end(), note.time, {},
                                                            &HistoryPoint::time);
                raisePeak(after[-1], {note.size, note.time});
            }
        }
    }

    void thin() {
        const Nanoseconds mostLive = std::ranges::max_element(points_, {}, &HistoryPoint::live)->time;
        const Nanoseconds mostResident = std::ranges::max_element(points_, {}, residentOf)->time;
        History kept;
        for (HistoryPoint& point : points_) {
            if (kept.empty() || cellOf(point.time) != cellOf(kept.back().time) || point.time == mostLive ||
                point.time == mostResident) {
                kept.push_back(std::move(point));
            } else {
                raisePeak(kept.back(), point.peak);
            }
        }
        points_ = std::move(kept);
    }

    const TraceReader& reader_;
    const StreamInfo& stream_;
    const std::span<const SegmentInfo> leaving_;  // never empty
    const Instant cut_;
    const HistoryLimits limits_;
    const History before_;
    History points_;  // never empty once points have been taken
    uint64_t cellLength_;
};

}  // namespace

HistoryLimits HistoryLimits::within(Bytes size) {
    const size_t rows = raw(size) / kBytesPerSource;
    const size_t sources = std::clamp(rows / kMostHistory.cells, kLeastHistory.sources, kMostHistory.sources);
    return {std::clamp(rows / sources, kLeastHistory.cells, kMostHistory.cells), sources};
}

HistoryChange planHistory(const TraceReader& reader, const StreamInfo& stream, size_t segments,
                          HistoryLimits limits) {
    return segments == 0 ? HistoryChange{} : HistoryKeeper(reader, stream, segments, limits).plan();
}

}  // namespace heapscape::analysis
