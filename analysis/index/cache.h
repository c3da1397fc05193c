// Indexes are kept in $XDG_CACHE_HOME/heapscape, or ~/.cache/heapscape, so that reading never changes a
// trace or its folder. The cache holds at most $HEAPSCAPE_CACHE_LIMIT bytes, by default 4 GiB, and drops
// what was used longest ago.
//
// An entry is two files. The *body* only grows, and holds what later events cannot change. The *head* says
// how much of the body counts, holds all the rest, and is replaced as a whole. So a process that is killed at
// any moment, or that works beside another, leaves an entry that is either right or seen to be unusable.
#pragma once

#include <optional>

#include "analysis/index/index_file.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

constexpr uint64_t kLeastEventsToKeep = 1'000'000;

// The place in the cache for something derived from a trace.
class CacheEntry {
public:
    struct Kept {
        std::unique_ptr<IndexFile> head;
        std::unique_ptr<IndexFile> body;
        // If so, the trace was being written, and the caller must check that it has only grown since.
        // Otherwise it has not changed at all.
        bool ofGrowingTrace = false;
    };

    // `subject` tells apart what is derived from one trace. Nothing is kept if working it out again takes
    // only a few `events`.
    CacheEntry(const TraceReader& reader, const std::string& subject, uint64_t events);

    bool isWorthKeeping() const { return !stem_.empty(); }
    bool traceIsGrowing() const { return stamp_.empty(); }

    std::optional<Kept> open() const;
    std::unique_ptr<IndexFile> create() const;  // a head or a body
    // What is put into the body afterwards is not kept. Returns a sentence for the user if the entry should
    // have been kept, and was not.
    std::optional<std::string> keep(IndexFile& head, IndexFile& body) const;

private:
    std::optional<std::string> store(IndexFile& head, IndexFile& body) const;

    std::string stem_;   // of both paths; empty if it is not to be kept
    std::string stamp_;  // changes whenever the trace does; empty while that is being written
};

}  // namespace heapscape::analysis
