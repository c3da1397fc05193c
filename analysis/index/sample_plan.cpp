#include "analysis/index/sample_plan.h"

#include "analysis/base/amounts.h"
#include "formats/error.h"

namespace heapscape::analysis {

SamplePlan::SamplePlan(const TraceReader& reader, const StreamInfo& stream, Instant start, Bytes pageSize) {
    try {
        samples_ = reader.pageSamples(stream.id);
    } catch (const Damage&) {
        lostAny_ = true;
    }
    dropThoseOutOfOrder(reader, stream.id);
    choose(stream.firstEvent, pageSize);
    Instant reached = start;
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
        const PageSampleInfo& info = samples_[sample];
        for (const EventNumber event : {info.event, info.endEvent}) {
            reached = {std::max(event, reached.event), std::max(info.time, reached.time)};
            if (!cuts_.empty() && owners_.back() == sample && cuts_.back() == reached) break;
            cuts_.push_back(reached);
            owners_.push_back(sample);
        }
    }
}

// A row whose event numbers are too high would take the cuts of all later samples along with it.
void SamplePlan::dropThoseOutOfOrder(const TraceReader& reader, StreamId stream) {
    std::vector<PageSampleInfo> kept;
    for (size_t i = 0; i < samples_.size(); ++i) {
        const bool doubtful = i + 1 < samples_.size() && samples_[i].endEvent > samples_[i + 1].event;
        if (!doubtful || reader.isIntact(stream, samples_[i])) kept.push_back(samples_[i]);
    }
    lostAny_ |= kept.size() != samples_.size();
    samples_ = std::move(kept);
}

void SamplePlan::choose(EventNumber first, Bytes pageSize) {
    constexpr uint64_t kLeastSplits = 256;
    constexpr uint64_t kMostSplits = 4096;
    constexpr uint64_t kEventsWorthAPage = 4;
    for (size_t i = 0; i < samples_.size(); ++i) {
        if (samples_[i].anonymous > samples_[highest_].anonymous) highest_ = i;
        const uint64_t pages = raw(samples_[highest_].anonymous) / raw(pageSize) + 1;
        const uint64_t affordable =
            std::clamp((samples_[i].endEvent - first) / pages / kEventsWorthAPage, kLeastSplits, kMostSplits);
        while (i >= stride_ * affordable) stride_ *= 2;
    }
}

Instant SamplePlan::unsettledFrom(const StreamInfo& stream) const {
    // After so long without a sample, they have stopped. If one does come, the pass starts again.
    constexpr Nanoseconds kLongestDelay = milliseconds(120'000);
    const Instant end{stream.endEvent, stream.endTime};
    if (samples_.empty() || excess(end.time, samples_.back().time) > kLongestDelay) return end;
    return cuts_[static_cast<size_t>(std::ranges::lower_bound(owners_, owners_.back()) - owners_.begin())];
}

}  // namespace heapscape::analysis
