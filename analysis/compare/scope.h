// What replays are about: one process or a service's processes, each over a span of its stream.
#pragma once

#include <deque>

#include "analysis/compare/figures.h"
#include "analysis/heap/heap.h"

namespace heapscape::analysis {

// Throws Error for a stream that lacks blocks by design.
void requireReplayable(const TraceReader& reader, const StreamInfo& stream);

// It must not outlive the heap that it was made from.
class Scope {
public:
    struct Member {
        const Heap* heap;
        Span span;
        bool countsOnlyChange = false;  // a fork in a service: the pages that it began with are shared
    };

    // What the user wrote, for Heap::resolve(); empty for the default.
    struct Bounds {
        std::string from{};
        std::string to{};
        bool leavesOutShutdown = false;  // by default
    };

    // Both throw Error.
    static Scope ofProcess(const Heap& heap, const Bounds& bounds);
    // With the processes that run the same program on the same allocator, if they are of some size.
    static Scope ofService(const Heap& largest, const Bounds& bounds, const Progress& progress);

    const std::vector<Member>& members() const { return members_; }
    // The one that it was made from.
    const Member& first() const { return members_.front(); }
    bool isService() const { return members_.size() > 1; }
    // Like "app.heapscape: redis-server (pid 42), 5,000 events, 4 threads, up to 3 s (event 4,000)".
    std::string describe() const;
    const std::vector<std::string>& remarks() const { return remarks_; }

private:
    void endTogether(Nanoseconds peak);

    std::deque<Heap> opened_;
    std::vector<Member> members_;
    std::vector<std::string> remarks_;
};

}  // namespace heapscape::analysis
