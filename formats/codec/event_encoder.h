// Encodes one segment of events as they arrive, with the predictions of event_model.h.
// Memory grows with the segment, so an idle stream costs little.
#pragma once

#include <memory>

#include "formats/codec/bytes.h"

namespace heapscape {

class EventEncoder {
public:
    EventEncoder();
    EventEncoder(EventEncoder&&) noexcept;
    ~EventEncoder();

    // Only between segments.
    void setEncoding(Encoding encoding);
    void add(const Event& event) { add({&event, 1}); }
    // Much faster, for some hundreds at a time.
    void add(std::span<const Event> events);
    uint32_t events() const { return events_; }
    uint32_t allocations() const;
    // Packs what was added, with `info` inside the checksum, and starts afresh.
    Blob finish(const SegmentInfo& info);

private:
    class State;
    std::unique_ptr<State> state_;
    uint32_t events_ = 0;
    Encoding encoding_ = Encoding::Compact;
};

}  // namespace heapscape
