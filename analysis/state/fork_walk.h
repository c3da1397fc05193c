// Reads a stream and its forked descendants in one pass each, without copying any heap: a child is read
// while its parent waits at the fork, and looks up the blocks that it inherited in its ancestors.
#pragma once

#include <tsl/robin_set.h>

#include <functional>

#include "analysis/base/progress.h"
#include "analysis/state/heap_state.h"
#include "formats/region_sample.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// A stream's heap during the walk.
struct ForkedHeap {
    const StreamInfo& stream;
    const ForkedHeap* parent;
    HeapState state;                                // the blocks that it made itself
    tsl::robin_set<Address, MixedHash> disowned{};  // the inherited ones that it has released
    Bytes live{};                                   // of both kinds
    Bytes peak{};
    RegionSample sample{};  // by which those two are scaled, as the totals are

    const LiveBlock* find(Address address) const;
    const LiveBlock* findInherited(Address address) const;
};

struct ForkVisitor {
    std::string_view task;               // for progress
    std::optional<Releases> releases{};  // by default, what suits each stream
    std::function<void(ForkedHeap&)> begin{};
    // `unknown` lists the batch's events that released a block which was not inherited either.
    std::function<void(const ForkedHeap&, const Batch&, const std::vector<uint32_t>& unknown)> batch{};
    // Asked once a stream has no more forks to come: whether the rest of it can be left unread.
    std::function<bool(const ForkedHeap&)> enough{};
    // `damage` says why the stream could not be read to its end.
    std::function<void(ForkedHeap&, const std::optional<std::string>& damage)> end{};
};

// Visits `wanted` and the ancestors that they were forked from. Short streams come first.
void walkForks(const TraceReader& reader, const std::vector<StreamId>& wanted, const ForkVisitor& visitor,
               const Progress& progress);

}  // namespace heapscape::analysis
