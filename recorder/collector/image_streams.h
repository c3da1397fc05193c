// The streams of one process image: its main heap, a stream for the heap of each further allocator, and one
// for each pool that it reports. Keeps their clocks and thread tables, and passes segments on to the store.
//
// A further heap is stored as a pool that has an allocator. It gets its own notes of maps and purges, and a
// copy of what is resident. All else that concerns the whole process is in the main stream alone.
#pragma once

#include "recorder/collector/recording_store.h"
#include "recorder/collector/trace_clock.h"
#include "recorder/probe/patched_entries.h"

namespace heapscape::recorder {

struct HeapDescription {
    probe::HeapNumber number;
    std::string allocator;
    Properties properties{};  // those of the allocator
    bool isMain = false;      // only while the main stream has no events of another
};

class ImageStreams {
public:
    ImageStreams(RecordingStore& store, const TraceClock& clock, StreamInfo heap);

    StreamWriter& heap() { return heap_; }
    probe::HeapNumber mainHeap() const { return mainHeap_; }
    // Before the heap's first event. Heap 0 is as the constructor was told.
    void describe(const HeapDescription& heap);
    std::vector<HeapDescription> descriptions() const;
    bool infersArenas(probe::HeapNumber heap) const { return infersArenas_[raw(heap)]; }
    const std::string& nameOf(probe::HeapNumber heap, uint64_t stamp);
    Nanoseconds timeOf(uint64_t stamp) const { return clock_.timeOf(stamp); }
    // Before an event is added to heap() directly.
    void reach(uint64_t stamp) {
        if (stamp >= nextTick_) [[unlikely]]
            tick(stamp);
    }
    void addToHeap(probe::HeapNumber heap, const Event& event, uint64_t stamp);
    void addToPool(const std::string& name, const Event& event, uint64_t stamp);
    // Gaps and marks concern the pools too.
    void addNote(Note note, uint64_t stamp);
    void addNote(probe::HeapNumber heap, Note note, uint64_t stamp);
    // Where each further heap stands, of those that are large enough to get page samples.
    std::map<StreamId, EventNumber> sampledHeaps();

    ThreadId startThread(uint64_t systemId, std::string name, uint64_t stamp);
    void endThread(ThreadId thread, uint64_t stamp);
    // Threads are mostly named after they start, so young ones are asked again.
    void refreshThreadNames();

    uint64_t eventsOfFurtherHeaps();
    void flush();
    void finish(Ending ending, Nanoseconds time);

private:
    struct Pool {
        StreamWriter stream;
        std::set<ThreadId> threads{};
        uint64_t nextTick = 0;
        Bytes allocated{};
    };

    Pool& furtherHeap(probe::HeapNumber heap, uint64_t stamp);
    void add(Pool& pool, const Event& event, uint64_t stamp);
    template <typename Visit>
    void forEachPool(Visit&& visit);

    void tick(uint64_t stamp);
    void saveThread(StreamId stream, const ThreadInfo& thread);

    RecordingStore& store_;
    const TraceClock& clock_;
    StreamWriter heap_;
    uint64_t nextTick_ = 0;
    std::map<std::string, Pool> pools_;
    probe::HeapNumber mainHeap_{};
    std::map<probe::HeapNumber, HeapDescription> descriptions_;
    std::array<bool, probe::kMaxHeaps> infersArenas_{};
    std::array<std::optional<Pool>, probe::kMaxHeaps> furtherHeaps_;  // each from its first call
    std::map<ThreadId, ThreadInfo> threads_;                          // those alive
    ThreadId lastRefreshed_ = ThreadId::None;
    ThreadId lastSeenAtRefresh_ = ThreadId::None;
};

}  // namespace heapscape::recorder
