// The streams of one process image: its malloc heap, and a stream for each pool that it reports.
// Keeps their clocks and thread tables, and passes segments on to the store.
#pragma once

#include "recorder/collector/recording_store.h"
#include "recorder/collector/trace_clock.h"

namespace heapscape::recorder {

class ImageStreams {
public:
    ImageStreams(RecordingStore& store, const TraceClock& clock, StreamInfo heap);

    StreamWriter& heap() { return heap_; }
    Nanoseconds timeOf(uint64_t stamp) const { return clock_.timeOf(stamp); }
    // Before an event is added to heap() directly.
    void reach(uint64_t stamp) {
        if (stamp >= nextTick_) [[unlikely]]
            tick(stamp);
    }
    void addToHeap(const Event& event, uint64_t stamp) {
        reach(stamp);
        heap_.add(event);
    }
    void addToPool(const std::string& name, const Event& event, uint64_t stamp);
    // Gaps and marks concern the pools too.
    void addNote(Note note, uint64_t stamp);

    ThreadId startThread(uint64_t systemId, std::string name, uint64_t stamp);
    void endThread(ThreadId thread, uint64_t stamp);
    // Threads are mostly named after they start, so young ones are asked again.
    void refreshThreadNames();

    void flush();
    void finish(Ending ending, Nanoseconds time);

private:
    struct Pool {
        StreamWriter stream;
        std::set<ThreadId> threads{};
        uint64_t nextTick = 0;
    };

    void tick(uint64_t stamp);
    void saveThread(StreamId stream, const ThreadInfo& thread);

    RecordingStore& store_;
    const TraceClock& clock_;
    StreamWriter heap_;
    uint64_t nextTick_ = 0;
    std::map<std::string, Pool> pools_;
    std::map<ThreadId, ThreadInfo> threads_;  // those alive
    ThreadId lastRefreshed_ = ThreadId::None;
    ThreadId lastSeenAtRefresh_ = ThreadId::None;
};

}  // namespace heapscape::recorder
