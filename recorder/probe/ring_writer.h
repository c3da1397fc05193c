// A thread's end of its ring. Everything here lives in a few words of initial-exec TLS that start as
// zeros, so it works before any constructor and after every destructor.
//
// Writing is: enter(), openRecords(), fill in each at nextRecord(), closeRecord(), leave(). Records are
// published together by the last one's closeRecord(). enter() keeps signal handlers out.
#pragma once

#include <cstring>

#include "recorder/probe/protocol.h"

namespace heapscape::probe {

struct Writer {
    uint64_t head;
    uint64_t limit;  // records may run up to here with no further check; 0 forces the slow way
    uint64_t mask;
    Ring* ring;
    ImageHeader* header;
    const uint32_t* currentGeneration;  // in a page that a fork wipes
    uint32_t generation;
    uint32_t id;  // the ring's index plus 1
    int64_t untilStack;
    uint64_t stackBias;  // these two hold until the next stack
    uint8_t stackThinning;
    uint64_t calls;
    bool busy;
    bool hasCycleCounter;

    bool introducing;  // the thread or its modules, which the collector needs even while it is paused
    bool dropping;
    bool claimedGate;
    uint32_t patience;  // stamps to take before the next claim, should this one be short-lived
    uint32_t untilClaim;
    uint32_t untilRetry;  // calls to lose before asking for a ring again
    uint64_t claimedAt;
    uint64_t lossReported;
    uint64_t forkSerial;
    uint64_t random;

    // Of stack_walk.cpp.
    uint32_t lastDepth;
    uint32_t lastUnloads;
    uintptr_t stackTop;
    uintptr_t stackLow;    // from here to the top is known to be this thread's stack
    uintptr_t stackFloor;  // below here is known not to be
};

[[gnu::visibility("hidden")]] extern __thread Writer writer;

inline bool enter(Writer& self) {
    if (self.busy) return false;
    self.busy = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return true;
}

inline void leave(Writer& self) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    self.busy = false;
}

inline bool hasRoom(const Writer& self, uint32_t words) {
    return self.head + words <= self.limit && *self.currentGeneration == self.generation;
}

inline bool holdsGate(const Writer& self) {
    machine::orderLoads();
    return self.header->gate.load(std::memory_order_acquire) == self.id;
}

inline uint64_t* nextRecord(const Writer& self) {
    return self.ring->words() + (self.head & self.mask);
}

// See "The gate" in protocol.h.
[[gnu::always_inline]] inline void putStamp(Writer& self, uint64_t now) {
    std::atomic<uint32_t>& gate = self.header->gate;
    const uint32_t holder = machine::onceKnown(&gate, now)->load(std::memory_order_acquire);
    if (holder != 0 && holder != self.id) {
        gate.store(0, std::memory_order_release);
        machine::orderStores();
    }
    *nextRecord(self) = StampWord::of(now);
    ++self.head;
}

// For a thread among other busy ones. False if it should try for the gate, or the collector wants something.
[[gnu::always_inline]] inline bool stampQuickly(Writer& self) {
    const ImageHeader& header = *self.header;
    if (self.untilClaim == 0 || !self.hasCycleCounter ||
        header.recording.load(std::memory_order_relaxed) != Recording::On ||
        header.countersWanted.load(std::memory_order_relaxed) != 0)
        return false;
    --self.untilClaim;
    putStamp(self, machine::uniqueCycleCount());
    return true;
}

inline void closeRecord(Writer& self, uint32_t words) {
    self.ring->head.store(self.head += words, std::memory_order_release);
}

// Copies a record to `place`, and returns the word after it.
template <typename Record>
uint64_t* put(uint64_t* place, const Record& record) {
    std::memcpy(place, &record, sizeof record);
    return place + kWordsIn<Record>;
}

// Starts the thread afresh, without a ring, in the image that is now attached.
void joinImage(Writer& self);
// Whether the thread has a ring and the recording is on. Attaches the process and the thread if need be.
bool isRecording(Writer& self);
// Makes room and stamps. False if nothing is being recorded, or there is no room in time.
bool openRecords(Writer& self, uint32_t words);
// For a call of the program that could not be written.
void countLostCall(Writer& self);

// Writes a whole record, with `text` behind it; its length is filled in. Longer text ends in "…".
bool writeRecord(Writer& self, RecordHead head, const void* record, size_t bytes, const char* text,
                 size_t maxText);
template <typename Record>
bool writeRecord(Writer& self, const Record& record, const char* text = nullptr, size_t maxText = 0) {
    return writeRecord(self, record.head, &record, sizeof record, text, maxText);
}
inline bool writeValue(Writer& self, RecordKind kind, uint64_t value) {
    return writeRecord(self, ValueRecord{headOf(kind, 0), value});
}

}  // namespace heapscape::probe
