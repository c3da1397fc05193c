// A process with several allocators has a heap for each. The main one is its stream, which also has all that
// concerns the whole process. A further heap is a pool of that stream with an allocator of its own.
#pragma once

#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

inline bool isFurtherHeap(const StreamInfo& stream) {
    return !stream.pool.empty() && !stream.allocator.empty();
}

// The other heaps of the stream's process image, the main one first. None for a plain pool.
inline std::vector<const StreamInfo*> heapsBeside(const TraceReader& reader, const StreamInfo& stream) {
    std::vector<const StreamInfo*> others;
    if (!stream.pool.empty() && !isFurtherHeap(stream)) return others;
    const StreamId main = stream.pool.empty() ? stream.id : stream.parent;
    for (const StreamInfo& each : reader.streams()) {
        if (each.id != stream.id && (each.id == main || (each.parent == main && isFurtherHeap(each))))
            others.push_back(&each);
    }
    return others;
}

// What --pool takes for it.
inline const std::string& nameOfHeap(const StreamInfo& stream) {
    return stream.pool.empty() ? stream.allocator : stream.pool;
}

}  // namespace heapscape::analysis
