// Streams a run of blocks in order. Another thread decodes a few blocks ahead of the caller, and memory
// does not depend on the length of the run. A damaged block ends the run early; see damage().
#pragma once

#include <memory>
#include <optional>

#include "formats/store/trace_reader.h"

namespace heapscape {

class BlockCursor {
public:
    // The blocks at positions [begin, end) of reader.blocks(stream).
    BlockCursor(const TraceReader& reader, StreamId stream, size_t begin = 0, size_t end = SIZE_MAX);
    ~BlockCursor();

    // The next block, valid until the next call; null at the end.
    const Block* next();
    // Once next() has returned null: why the run ended early, as a sentence for the user.
    const std::optional<std::string>& damage() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace heapscape
