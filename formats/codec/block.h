// A block is a run of consecutive events with the notes among them. It decodes without any other block.
#pragma once

#include <vector>

#include "formats/event.h"
#include "formats/note.h"

namespace heapscape {

// Writers end a block at kBlockEvents. Readers refuse what exceeds the limits.
constexpr uint32_t kBlockEvents = 1U << 17;
constexpr uint32_t kBlockNotes = 1U << 15;
constexpr uint32_t kMaxBlockEvents = 1U << 20;
constexpr size_t kMaxUnpackedBytes = size_t{64} << 20;
constexpr size_t kMaxNoteText = 1024;

using Blob = std::vector<uint8_t>;

struct BlockInfo {
    uint64_t index = 0;  // counts up through the stream; a block may hold notes alone
    EventNumber first{};
    uint32_t events = 0;
    uint32_t allocations = 0;
    Nanoseconds time{};  // of the last note before the block

    bool operator==(const BlockInfo&) const = default;
    EventNumber end() const { return first + events; }
};

struct Block {
    BlockInfo info;
    std::vector<Event> events;
    std::vector<Note> notes;  // their event numbers run from info.first to info.end(), both included
};

// Notes are packed apart, so that they can be read without the events.
struct PackedBlock {
    BlockInfo info;
    Blob events;
    Blob notes;
};

// Visits a block's notes and events in order: onNote(note), onEvent(event, number, time).
template <typename OnEvent, typename OnNote>
void walk(const Block& block, OnEvent&& onEvent, OnNote&& onNote) {
    Nanoseconds time = block.info.time;
    size_t next = 0;
    const auto eventsUpTo = [&](size_t end) {
        for (; next < end; ++next) onEvent(block.events[next], block.info.first + next, time);
    };
    for (const Note& note : block.notes) {
        eventsUpTo(note.event - block.info.first);
        time = note.time;
        onNote(note);
    }
    eventsUpTo(block.events.size());
}

}  // namespace heapscape
