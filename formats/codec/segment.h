// A segment is a run of consecutive events with the notes among them. It decodes without any other segment.
#pragma once

#include <vector>

#include "formats/event.h"
#include "formats/note.h"

namespace heapscape {

// Writers end a segment at kSegmentEvents. Readers refuse what exceeds the limits.
constexpr uint32_t kSegmentEvents = 1U << 17;
constexpr uint32_t kSegmentNotes = 1U << 15;
constexpr uint32_t kMaxSegmentEvents = 1U << 20;
constexpr size_t kMaxUnpackedBytes = size_t{64} << 20;
constexpr size_t kMaxNoteText = 1024;

using Blob = std::vector<uint8_t>;

// Both hold the same events. Quick is for a writer that is short of time, and takes more room.
enum class Encoding : uint8_t { Compact, Quick };

struct SegmentInfo {
    uint64_t index = 0;  // counts up through the stream; a segment may hold notes alone
    EventNumber first{};
    uint32_t events = 0;
    uint32_t allocations = 0;
    Nanoseconds time{};  // of the last note before the segment

    bool operator==(const SegmentInfo&) const = default;
    EventNumber end() const { return first + events; }
};

struct Segment {
    SegmentInfo info;
    std::vector<Event> events;
    std::vector<Note> notes;  // their event numbers run from info.first to info.end(), both included
};

// Notes are packed apart, so that they can be read without the events.
struct PackedSegment {
    SegmentInfo info;
    Blob events;
    Blob notes;
};

// Visits a segment's notes and events in order: onNote(note), onEvent(event, number, time).
template <typename OnEvent, typename OnNote>
void walk(const Segment& segment, OnEvent&& onEvent, OnNote&& onNote) {
    Nanoseconds time = segment.info.time;
    size_t next = 0;
    const auto eventsUpTo = [&](size_t end) {
        for (; next < end; ++next) onEvent(segment.events[next], segment.info.first + next, time);
    };
    for (const Note& note : segment.notes) {
        eventsUpTo(note.event - segment.info.first);
        time = note.time;
        onNote(note);
    }
    eventsUpTo(segment.events.size());
}

}  // namespace heapscape
