#include "analysis/state/step_reader.h"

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
    LiveSet live;
    for (const BaselineBlock& block : readBaseline(reader, stream)) {
        if (block.allocation.allocates()) live.put(LiveBlock::inheritedFrom(block));
    }
    return live;
}

StepReader::StepReader(const TraceReader& reader, StreamId stream, size_t firstBlock)
    : cursor_(reader, stream, firstBlock), nextBlock_(firstBlock) {}

const HeapStep* StepReader::next(HeapState& state, Instant limit) {
    while (blockIsDone()) {
        if (ended_) return nullptr;
        block_ = cursor_.next();
        ended_ = block_ == nullptr;
        eventsDone_ = notesDone_ = 0;
        if (!ended_) ++nextBlock_;
    }
    const EventNumber first = block_->info.first + eventsDone_;
    if (limit.event < first) return nullptr;
    auto events = std::span(block_->events).subspan(eventsDone_);
    events = events.first(std::min<uint64_t>(events.size(), limit.event - first));
    auto notes = std::span(block_->notes).subspan(notesDone_);
    const auto reached = [&](const Note& note) { return Instant{note.event, note.time} <= limit; };
    notes = {notes.begin(), std::partition_point(notes.begin(), notes.end(), reached)};
    if (events.empty() && notes.empty()) return nullptr;
    eventsDone_ += events.size();
    notesDone_ += notes.size();
    return &state.apply(first, events, notes);
}

std::optional<size_t> StepReader::nextBlock() const {
    return blockIsDone() ? std::optional(nextBlock_) : std::nullopt;
}

bool StepReader::blockIsDone() const {
    return block_ == nullptr || (eventsDone_ == block_->events.size() && notesDone_ == block_->notes.size());
}

}  // namespace heapscape::analysis
