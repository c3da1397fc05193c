// What a forked child needs to know from its parent's merge: who the parent is, where in its events the
// fork lies, and what it had mapped then. Each image has a thread, so the child's waits here for the
// parent's.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "recorder/collector/own_mappings.h"

namespace heapscape::recorder {

struct Inheritance {
    StreamInfo stream;
    OwnMappings::List mappings{};  // null if they are unknown
    std::vector<HeapDescription> heaps{};
};

class Lineage {
public:
    // Takes the stream's description as it is at the start.
    void describe(const StreamInfo& stream);
    // Takes it again, with the heaps that have turned up since.
    void revise(const StreamInfo& stream, std::vector<HeapDescription> heaps);
    void addFork(uint64_t serial, ForkPoint point, OwnMappings::List mappings);
    // After this, a count of the only thread's calls is no longer an event number.
    void stopCounting();
    void end();

    // The parent's description, made into a child's beginning. MidRun if the fork cannot be placed.
    Inheritance inherit(const probe::Hello& child);

private:
    struct Fork {
        ForkPoint point;
        OwnMappings::List mappings;
    };

    void limitMappingsHeld();

    std::mutex mutex_;  // guards the rest
    std::condition_variable changed_;
    std::optional<StreamInfo> stream_;
    std::vector<HeapDescription> heaps_;
    std::map<uint64_t, Fork> forks_;
    bool counting_ = true;
    bool ended_ = false;
};

}  // namespace heapscape::recorder
