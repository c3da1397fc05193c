#include "formats/store/stream_writer.h"

#include <algorithm>

#include "formats/codec/segment_codec.h"
#include "formats/store/trace_writer.h"

namespace heapscape {

StreamWriter::StreamWriter(StreamInfo info, Sink sink)
    : info_(std::move(info)),
      sink_(std::move(sink)),
      pending_{.first = info_.firstEvent, .time = info_.startTime},
      noteTime_(info_.startTime) {
    info_.endEvent = info_.firstEvent;
    info_.allocations = 0;
    info_.ending = Ending::Open;
}

StreamWriter::StreamWriter(StreamInfo info, TraceWriter& trace)
    : StreamWriter(std::move(info), [&trace](const StreamInfo& stream, const PackedSegment& segment) {
          trace.addSegment(stream, segment);
      }) {}

void StreamWriter::add(Note note) {
    note.event = nextEvent();
    note.time = noteTime_ = std::max(noteTime_, note.time);
    if (note.kind == NoteKind::Gap) {
        info_.hasGaps = true;
        info_.lostEvents += note.value;
    }
    notes_.push_back(std::move(note));
    if (notes_.size() == kSegmentNotes) flush();
}

void StreamWriter::setEncoding(Encoding encoding, Packer packer) {
    if (encoding == encoding_ && !packer == !packer_) return;
    if (pendingEvents() != 0) flush();
    encoder_.setEncoding(encoding_ = encoding);
    packer_ = std::move(packer);
    if (!packer_) unpacked_ = std::vector<Event>();
}

void StreamWriter::passOnBatch() {
    const std::span<const Event> batch(batch_.data(), std::exchange(batched_, 0));
    pending_.events += static_cast<uint32_t>(batch.size());
    if (packer_) {
        unpacked_.insert(unpacked_.end(), batch.begin(), batch.end());
        pending_.allocations += static_cast<uint32_t>(std::ranges::count_if(batch, &Event::allocates));
    } else if (!batch.empty()) {
        encoder_.add(batch);
        pending_.allocations = encoder_.allocations();
    }
}

void StreamWriter::addBatch() {
    passOnBatch();
    if (pending_.events == kSegmentEvents) flush();
}

void StreamWriter::flush() {
    passOnBatch();
    const bool isEmpty = !hasPending();
    const SegmentInfo segment = pending_;
    pending_ = {.index = segment.index + (isEmpty ? 0 : 1), .first = segment.end(), .time = noteTime_};
    info_.endEvent = segment.end();
    info_.allocations += segment.allocations;
    info_.endTime = std::max(info_.endTime, noteTime_);
    if (isEmpty) return sink_(info_, {segment, {}, {}});
    if (packer_) {
        Segment whole{segment, std::move(unpacked_), std::move(notes_)};
        packer_(info_, whole, encoding_);
        unpacked_ = std::move(whole.events);
        unpacked_.clear();
        notes_.clear();
        return;
    }
    PackedSegment packed{segment, encoder_.finish(segment), packNotes(notes_, segment)};
    notes_.clear();
    sink_(info_, std::move(packed));
}

void StreamWriter::finish(Ending ending) {
    info_.ending = ending;
    flush();
}

}  // namespace heapscape
