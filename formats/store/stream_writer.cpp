#include "formats/store/stream_writer.h"

#include "formats/codec/block_codec.h"
#include "formats/store/trace_writer.h"

namespace heapscape {

StreamWriter::StreamWriter(StreamInfo info, Sink sink)
    : info_(std::move(info)),
      sink_(std::move(sink)),
      blockTime_(info_.startTime),
      noteTime_(info_.startTime) {
    info_.endEvent = info_.firstEvent;
    info_.allocations = 0;
    info_.ending = Ending::Open;
}

StreamWriter::StreamWriter(StreamInfo info, TraceWriter& trace)
    : StreamWriter(std::move(info), [&trace](const StreamInfo& stream, const PackedBlock& block) {
          trace.addBlock(stream, block);
      }) {}

void StreamWriter::add(Note note) {
    note.event = nextEvent();
    note.time = noteTime_ = std::max(noteTime_, note.time);
    if (note.kind == NoteKind::Gap) {
        info_.hasGaps = true;
        info_.lostEvents += note.value;
    }
    notes_.push_back(std::move(note));
    if (notes_.size() == kBlockNotes) flush();
}

void StreamWriter::flush() {
    PackedBlock block{
        {nextIndex_, info_.endEvent, encoder_.events(), encoder_.allocations(), blockTime_}, {}, {}};
    if (hasPending()) {
        block.events = encoder_.finish(block.info);
        block.notes = packNotes(notes_, block.info);
        notes_.clear();
        ++nextIndex_;
    }
    blockTime_ = noteTime_;
    info_.endEvent = block.info.end();
    info_.allocations += block.info.allocations;
    info_.endTime = std::max(info_.endTime, noteTime_);
    sink_(info_, std::move(block));
}

void StreamWriter::finish(Ending ending) {
    info_.ending = ending;
    flush();
}

}  // namespace heapscape
