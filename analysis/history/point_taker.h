// Follows a stream from its beginning, in little memory, and sums up its heap wherever it is asked to. It
// uses the report's own accounts of pages and stacks, so a point says what a report of that instant would.
#pragma once

#include "analysis/history/compact_blocks.h"
#include "analysis/resident/heap_ranges.h"
#include "analysis/state/clock.h"
#include "formats/history.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// Every method throws Damage.
class PointTaker {
public:
    PointTaker(const TraceReader& reader, const StreamInfo& stream);

    // Never backwards.
    void advanceTo(Instant instant);
    size_t blocksHeld() const { return blocks_.size(); }
    // Of the event that has been reached, with about so many sources. It has no peak.
    HistoryPoint take(Nanoseconds time, const std::optional<PageSample>& sample, size_t mostSources) const;

private:
    void applyEvents(std::span<const Event> events);
    void apply(const Note& note);

    const TraceReader& reader_;
    const StreamInfo& stream_;
    const HeapLayout layout_;
    const Grouping grouping_;
    CompactBlocks blocks_;
    HeapRanges ranges_;
    std::map<ArenaId, Bytes> metadata_;
    Pairer pairer_;
    Pairing pairing_;

    Segment segment_;
    size_t nextSegment_ = 0;
    size_t nextNote_ = 0;  // in segment_
    EventNumber reached_;
};

}  // namespace heapscape::analysis
