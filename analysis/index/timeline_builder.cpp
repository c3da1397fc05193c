#include "analysis/index/timeline_builder.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kMaxKernelPoints = 8192;
constexpr uint64_t kLeastSplits = 256;
constexpr uint64_t kMaxSplits = 4096;

const KernelPoint& higher(const KernelPoint& a, const KernelPoint& b) {
    return b.anonymous >= a.anonymous ? b : a;
}

}  // namespace

void TimelineBuilder::addPoint(const LivePoint& point, const std::vector<GroupTally>& groups) {
    timeline_.live.push_back(point);
    lastTotals_.resize(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
        if (std::exchange(lastTotals_[i], groups[i].totals) == groups[i].totals) continue;
        groups_[groups[i].id].points.push_back({point.at, groups[i].totals});
    }
}

void TimelineBuilder::addNote(const Note& note) {
    if (note.kind == NoteKind::Resident) {
        const Bytes shared{raw(note.address)};
        shared_ = shared > probeBytes_ ? std::optional(shared - probeBytes_) : std::nullopt;
        addReading({{note.event, note.time}, note.size, Bytes{note.value}, shared_});
    }
}

void TimelineBuilder::addSplit(const SplitPoint& point, const PageAccount& account) {
    timeline_.splits.push_back(point);
    addReading({point.at, point.sample.anonymous, point.sample.swapped, shared_});

    std::map<GroupId, Bytes> resident;
    auto last = resident.end();
    for (const UsedSpan& span : account.used) {
        if (last == resident.end() || last->first != span.group)
            last = resident.try_emplace(span.group).first;
        last->second += span.scaled(span.resident);
    }
    for (const IdleSpan& span : account.idle) resident[span.group] += span.bytes();
    for (const auto& [id, bytes] : lastResident_) resident.try_emplace(id);
    for (const auto& [id, bytes] : resident) {
        if (bytes != lastResident_[id]) groups_[id].resident.push_back({point.at, bytes});
    }
    std::erase_if(resident, [](const auto& entry) { return entry.second == Bytes{}; });
    lastResident_ = std::move(resident);
}

void TimelineBuilder::addReading(const KernelPoint& point) {
    peakResident_ = std::max(peakResident_.value_or(Bytes{}), point.anonymous);
    std::vector<KernelPoint>& points = timeline_.kernel;
    if (readings_++ % readingsPerPoint_ != 0) {
        points.back() = higher(points.back(), point);
        return;
    }
    if (points.size() == kMaxKernelPoints) {
        for (size_t i = 0; i < kMaxKernelPoints / 2; ++i)
            points[i] = higher(points[2 * i], points[2 * i + 1]);
        points.resize(kMaxKernelPoints / 2);
        readingsPerPoint_ *= 2;
    }
    points.push_back(point);
}

Timeline TimelineBuilder::finish() && {
    for (auto& [id, series] : groups_) {
        series.id = id;
        timeline_.groups.push_back(std::move(series));
    }
    return std::move(timeline_);
}

std::vector<PageSampleInfo> samplesToSplit(std::vector<PageSampleInfo> samples, const StreamInfo& stream,
                                           Bytes pageSize) {
    std::erase_if(samples, [&](const PageSampleInfo& sample) { return sample.endEvent < stream.firstEvent; });
    if (samples.empty()) return samples;
    const auto lower = [](const PageSampleInfo& a, const PageSampleInfo& b) {
        return a.anonymous < b.anonymous;
    };
    const auto highest =
        static_cast<size_t>(std::max_element(samples.begin(), samples.end(), lower) - samples.begin());
    const uint64_t pages = raw(samples[highest].anonymous) / raw(pageSize) + 1;
    const uint64_t affordable = std::clamp(stream.events() / pages / 4, kLeastSplits, kMaxSplits);
    const size_t stride = (samples.size() + affordable - 1) / affordable;
    std::vector<PageSampleInfo> chosen;
    for (size_t i = 0; i < samples.size(); ++i) {
        if (i % stride == 0 || i == highest || i + 1 == samples.size()) chosen.push_back(samples[i]);
    }
    return chosen;
}

}  // namespace heapscape::analysis
