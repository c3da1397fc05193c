// Feeds a stream's stored blocks to a HeapState, and can stop at any instant on the way.
#pragma once

#include "analysis/state/clock.h"
#include "analysis/state/heap_state.h"
#include "formats/store/block_cursor.h"

namespace heapscape::analysis {

constexpr Instant kEndOfStream{EventNumber{UINT64_MAX}, Nanoseconds{UINT64_MAX}};

// The stream whose heap this one began with; null if it is no fork, or that point is no longer stored.
const StreamInfo* forkedFrom(const TraceReader& reader, const StreamInfo& stream);
// The blocks that are live when the stream begins. Throws Damage.
LiveSet baselineOf(const TraceReader& reader, StreamId stream);

class StepReader {
public:
    // Starts with the block at position `firstBlock` of reader.blocks(stream).
    StepReader(const TraceReader& reader, StreamId stream, size_t firstBlock = 0);

    // Applies the next step that does not go past `limit`. Null once there is none.
    const HeapStep* next(HeapState& state, Instant limit = kEndOfStream);

    // The position of the next stored block, if the last step ended its own.
    std::optional<size_t> nextBlock() const;
    // Why the stream ended early, once it has.
    std::optional<std::string> damage() const { return ended_ ? cursor_.damage() : std::nullopt; }

private:
    bool blockIsDone() const;

    BlockCursor cursor_;
    const Block* block_ = nullptr;
    size_t nextBlock_;
    size_t eventsDone_ = 0;  // of block_
    size_t notesDone_ = 0;
    bool ended_ = false;
};

}  // namespace heapscape::analysis
