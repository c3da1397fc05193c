#include "analysis/state/batch_pipeline.h"

#include "analysis/base/large_vector.h"
#include "analysis/base/parallel.h"
#include "formats/error.h"

namespace heapscape::analysis {
namespace {

// Where the segment before this one ended: with its last event, and the time of its last note.
Instant startOf(const SegmentInfo& segment) {
    return {segment.first, segment.time};
}

size_t endOfRoute(std::span<const SegmentInfo> segments, const BatchPipeline::Route& route) {
    const size_t end = route.endsAtLastCut ? segmentsBefore(segments, route.cuts.back()) + 1 : SIZE_MAX;
    return std::max(route.firstSegment, std::min(end, segments.size()));
}

}  // namespace

size_t segmentsBefore(std::span<const SegmentInfo> segments, Instant cut) {
    if (segments.empty()) return 0;
    const auto later = segments.subspan(1);
    return static_cast<size_t>(std::ranges::upper_bound(later, cut, {}, startOf) - later.begin());
}

BatchPipeline::BatchPipeline(const TraceReader& reader, StreamId stream, Route route, HeapState& state,
                             std::vector<Consumer> consumers)
    : reader_(reader),
      stream_(stream),
      segments_(reader.segments(stream)),
      route_(route),
      endSegment_(endOfRoute(segments_, route)),
      state_(state),
      consumers_(std::move(consumers)),
      nextSegment_(route.firstSegment),
      nextCut_(cutsBefore(route.firstSegment)),
      threads_(nextSegment_ == endSegment_
                   ? 1
                   : threadsFor(segments_[endSegment_ - 1].end() - segments_[nextSegment_].first)),
      parcels_(Pipeline::slotsFor(threads_)),
      pipeline_(stages(), endSegment_ - nextSegment_, threads_) {}

std::vector<Pipeline::Stage> BatchPipeline::stages() {
    constexpr size_t kCompleting = 1;
    std::vector<Pipeline::Stage> stages = {
        {[this](size_t item) { read(route_.firstSegment + item, parcelOf(item)); }, false},
        {[this](size_t item) { complete(parcelOf(item)); }}};
    for (const Consumer& consumer : consumers_) {
        stages.push_back({[this, &consumer](size_t item) { feed(consumer, parcelOf(item)); },
                          consumer.inOrder,
                          consumer.after ? kCompleting + 1 + *consumer.after : kCompleting});
    }
    return stages;
}

void BatchPipeline::advanceTo(size_t end, const std::function<void(EventNumber)>& onProgress) {
    pipeline_.runUpTo(end - route_.firstSegment,
                      [&](size_t done) { onProgress(segments_[route_.firstSegment + done - 1].end()); });
}

size_t BatchPipeline::cutsBefore(size_t position) const {
    if (position == 0) return 0;
    const Instant start =
        position < segments_.size() ? startOf(segments_[position]) : Instant{segments_.back().end() + 1, {}};
    return static_cast<size_t>(
        std::ranges::partition_point(route_.cuts, [&](Instant cut) { return cut < start; }) -
        route_.cuts.begin());
}

void BatchPipeline::read(size_t position, Parcel& parcel) {
    if (damaged_) return;
    Segment& segment = parcel.segment;
    try {
        reserveLarge(segment.events, std::min(segments_[position].events, kSegmentEvents));
        reader_.readSegment(stream_, segments_[position], segment);
    } catch (const Damage& damage) {
        parcel.damage = damage.what();
        return;
    }
    parcel.firstCut = cutsBefore(position);
    parcel.endCut = std::max(parcel.firstCut, cutsBefore(position + 1));
    const bool endsHere = route_.endsAtLastCut && parcel.endCut == route_.cuts.size();
    parcel.count = parcel.endCut - parcel.firstCut + (endsHere ? 0 : 1);
    parcel.batches.resize(std::max(parcel.batches.size(), parcel.count));

    Pairer pairer(state_.releases());
    std::span<const Event> events = segment.events;
    std::span<const Note> notes = segment.notes;
    for (size_t i = 0; i < parcel.count; ++i) {
        Batch& batch = parcel.batches[i];
        const EventNumber first = segment.info.end() - events.size();
        batch.notes = notes;
        size_t length = events.size();
        if (parcel.firstCut + i < parcel.endCut) {
            const Instant cut = route_.cuts[parcel.firstCut + i];
            const auto reached = [&](const Note& note) { return Instant{note.event, note.time} <= cut; };
            batch.notes = {notes.begin(), std::ranges::partition_point(notes, reached)};
            length = std::clamp(cut.event, first, segment.info.end()) - first;
        }
        batch.prepare(first, events.first(length), pairer);
        events = events.subspan(length);
        notes = notes.subspan(batch.notes.size());
    }
}

void BatchPipeline::complete(Parcel& parcel) {
    if (!damaged_ && parcel.damage) {
        damage_ = parcel.damage;
        damaged_ = true;
    }
    if (damaged_) {
        parcel.count = 0;
        return;
    }
    for (Batch& batch : std::span(parcel.batches).first(parcel.count)) state_.complete(batch);
    ++nextSegment_;
    nextCut_ = parcel.endCut;
}

void BatchPipeline::feed(const Consumer& consumer, const Parcel& parcel) {
    for (size_t i = 0; i < parcel.count; ++i) {
        const Batch& batch = parcel.batches[i];
        if (!batch.events.empty() || !batch.notes.empty()) consumer.apply(batch);
        if (consumer.reach && parcel.firstCut + i < parcel.endCut) consumer.reach(parcel.firstCut + i);
    }
}

}  // namespace heapscape::analysis
