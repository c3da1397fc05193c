// Gives an allocator's Map, Unmap and Purge notes their arena, where the probe infers arenas and so cannot.
//
// jemalloc maps memory for the arena that is serving a call, and a range stays with that arena. So a Map
// waits for the event of the call that caused it and takes that event's arena, and later notes take the arena
// of their address. A note keeps no arena if no allocation follows it, or its range was mapped before a fork.
#pragma once

#include "formats/range_map.h"
#include "recorder/collector/image_streams.h"

namespace heapscape::recorder {

class ArenaNotes {
public:
    // One thread's notes that wait, oldest first.
    using Waiting = std::vector<std::pair<probe::HeapNumber, Note>>;

    explicit ArenaNotes(ImageStreams& streams) : streams_(streams) {}

    // Any note of the thread's, so that they stay in order.
    void add(Waiting& waiting, probe::HeapNumber heap, Note note, uint64_t stamp);
    // Writes what waits. `arena` is that of the thread's next event, which has not been written yet.
    void settle(Waiting& waiting, ArenaId arena, uint64_t stamp);

private:
    void write(probe::HeapNumber heap, Note note, ArenaId arena, uint64_t stamp);

    ImageStreams& streams_;
    RangeMap<ArenaId> owners_;
};

}  // namespace heapscape::recorder
