// Turns one stream's events and notes into packed segments, and keeps the stream's totals to match.
#pragma once

#include <functional>

#include "formats/codec/event_encoder.h"
#include "formats/stream.h"

namespace heapscape {

class TraceWriter;

class StreamWriter {
public:
    // Receives each segment with the stream's description as of that segment's end.
    using Sink = std::function<void(const StreamInfo&, PackedSegment)>;

    // The same, for a segment that is still to be packed. It may swap the events for any other vector.
    using Packer = std::function<void(const StreamInfo&, Segment&, Encoding)>;

    StreamWriter(StreamInfo info, Sink sink);
    StreamWriter(StreamInfo info, TraceWriter& trace);

    // Ends the current segment if it has events and this is a change. With a `packer`, segments go there and
    // not to the sink, so that another thread can do the work.
    void setEncoding(Encoding encoding, Packer packer = nullptr);

    void add(const Event& event) {
        next() = event;
        commit();
    }
    // The same in two steps, for a caller that fills the event in where it lies. It holds an old one.
    Event& next() { return batch_[batched_]; }
    void commit() {
        if (++batched_ == kBatchEvents) [[unlikely]]
            addBatch();
    }
    // Sets the note's event number, and raises its time to that of the note before it.
    void add(Note note);
    // Ends the current segment, even an empty one, so that the sink sees the latest description.
    void flush();
    void finish(Ending ending);

    bool hasPending() const { return pendingEvents() != 0 || !notes_.empty(); }
    EventNumber nextEvent() const { return info_.endEvent + pendingEvents(); }
    // The counts and the end are kept by this class; the rest is the caller's to change.
    StreamInfo& info() { return info_; }

private:
    static constexpr uint32_t kBatchEvents = 128;
    static_assert(kSegmentEvents % kBatchEvents == 0);

    size_t pendingEvents() const { return pending_.events + batched_; }
    void addBatch();
    void passOnBatch();

    StreamInfo info_;
    Sink sink_;
    Packer packer_;
    Encoding encoding_ = Encoding::Compact;
    std::vector<Event> batch_{kBatchEvents};
    size_t batched_ = 0;
    SegmentInfo pending_;  // its counts, without the batch
    EventEncoder encoder_;
    std::vector<Event> unpacked_;  // for the packer
    std::vector<Note> notes_;
    Nanoseconds noteTime_;
};

}  // namespace heapscape
