// One heap of an inspected process, as a stream. The first inspection is its baseline. Each later one adds
// the events that turn the last heap into the new, in order of address, all at that inspection's time.
#pragma once

#include "formats/range_map.h"
#include "formats/store/baseline.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "recorder/inspect/kind_store.h"
#include "recorder/inspect/other_memory.h"

namespace heapscape::recorder {

struct NamedHeap {
    FoundHeap heap{};
    std::vector<HolderId> kinds{};  // for each block, a position in `origins`
    std::vector<BlockOrigin> origins{};
    uint8_t stackThinning = 0;

    const BlockOrigin& originOf(size_t block) const { return origins[raw(kinds[block])]; }
    Event allocationOf(size_t block) const;
};

struct NamedMemory {
    OtherMemory memory;
    BlockOrigin origin;

    Note note() const;
};

std::vector<BaselinePart> packBaseline(const NamedHeap& heap, Nanoseconds time);

class InspectedStream {
public:
    InspectedStream(StreamInfo info, TraceWriter& trace) : trace_(trace), writer_(std::move(info), trace) {}

    StreamInfo& info() { return writer_.info(); }
    // `totals` are notes that follow the blocks.
    void add(Nanoseconds time, NamedHeap heap, std::vector<NamedMemory> other, PageSample pages,
             std::vector<Note> totals);
    // Of the heap that was added last.
    void addScan(PointerScan scan);
    void finish(Ending ending, Nanoseconds time);

private:
    void note(Note note);
    void noteMappings(const FoundHeap& heap, const std::vector<NamedMemory>& other);
    void addDifference(const NamedHeap& now);

    TraceWriter& trace_;
    StreamWriter writer_;
    Nanoseconds time_;
    std::optional<NamedHeap> last_;
    RangeMap<ArenaId> regions_;
    std::vector<NamedMemory> other_;
};

}  // namespace heapscape::recorder
