#include "analysis/state/batch_reader.h"

#include "analysis/base/large_vector.h"
#include "formats/store/baseline.h"

namespace heapscape::analysis {

const StreamInfo* forkedFrom(const TraceReader& reader, const StreamInfo& stream) {
    if (stream.beginning != Beginning::Forked || stream.parent >= stream.id) return nullptr;
    const auto& all = reader.streams();
    const auto parent = std::partition_point(
        all.begin(), all.end(), [&](const StreamInfo& other) { return other.id < stream.parent; });
    return parent->id == stream.parent && parent->firstEvent <= stream.fork.begin ? &*parent : nullptr;
}

LiveSet baselineOf(const TraceReader& reader, StreamId stream) {
    // An inspection's blocks are stored in order of address, and so need no sorting.
    std::vector<LiveBlock> inOrder;
    std::optional<LiveSet> live;
    const auto add = [&](std::span<const BaselineBlock> blocks) {
        for (const BaselineBlock& block : blocks) {
            if (!block.allocation.allocates()) continue;
            if (!live && !inOrder.empty() && block.allocation.returned <= inOrder.back().address)
                live.emplace(std::exchange(inOrder, {}));
            live ? live->put(LiveBlock::inheritedFrom(block))
                 : inOrder.push_back(LiveBlock::inheritedFrom(block));
        }
    };
    if (reader.stream(stream).beginning == Beginning::Baseline) {
        reserveLarge(inOrder, reader.baselineBlocks(stream));
        visitBaseline(reader, stream, add);
    } else {
        add(readBaseline(reader, stream));
    }
    return live ? std::move(*live) : LiveSet(std::move(inOrder));
}

BatchReader::BatchReader(const TraceReader& reader, StreamId stream, size_t firstSegment)
    : cursor_(reader, stream, firstSegment), nextSegment_(firstSegment) {}

const Batch* BatchReader::next(HeapState& state, Instant limit) {
    while (segmentIsDone()) {
        if (ended_) return nullptr;
        segment_ = cursor_.next();
        ended_ = segment_ == nullptr;
        eventsDone_ = notesDone_ = 0;
        if (!ended_) ++nextSegment_;
    }
    const EventNumber first = segment_->info.first + eventsDone_;
    if (limit.event < first) return nullptr;
    auto events = std::span(segment_->events).subspan(eventsDone_);
    events = events.first(std::min<uint64_t>(events.size(), limit.event - first));
    auto notes = std::span(segment_->notes).subspan(notesDone_);
    const auto reached = [&](const Note& note) { return Instant{note.event, note.time} <= limit; };
    notes = {notes.begin(), std::partition_point(notes.begin(), notes.end(), reached)};
    if (events.empty() && notes.empty()) return nullptr;
    eventsDone_ += events.size();
    notesDone_ += notes.size();
    return &state.apply(first, events, notes);
}

std::optional<size_t> BatchReader::nextSegment() const {
    return segmentIsDone() ? std::optional(nextSegment_) : std::nullopt;
}

bool BatchReader::segmentIsDone() const {
    return segment_ == nullptr ||
           (eventsDone_ == segment_->events.size() && notesDone_ == segment_->notes.size());
}

}  // namespace heapscape::analysis
