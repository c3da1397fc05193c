// The single pass over a stream, which writes its checkpoints and zoom levels, and works out its totals and
// series. Every command uses the same index.
//
// While the trace is being written, the pass leaves a bookmark in the cache: all of its own state, at the
// last point up to which nothing can change any more (premises.h). The next pass goes on from there.
#pragma once

#include "analysis/base/progress.h"
#include "analysis/index/digest.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

struct IndexedStream {
    std::shared_ptr<IndexFile> index;
    Digest digest;
    std::optional<HeapModel> atEnd;         // if a pass has just left it
    std::optional<std::string> whyNotKept;  // a sentence for the user
};

// At each checkpoint, the pass asks whether the index so far is wanted.
struct Previews {
    std::function<bool()> wanted{};
    std::function<void(IndexedStream)> show{};
};

IndexedStream indexStream(const TraceReader& reader, const StreamInfo& stream, const Progress& progress,
                          const Previews& previews);

}  // namespace heapscape::analysis
