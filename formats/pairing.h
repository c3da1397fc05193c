// Which event ends which block. Every reader that follows blocks gets the answer here, so that the report,
// the map, a baseline and a replay agree on it.
//
// A block ends when an event releases its address. If that release was lost, it ends when its address is
// handed out again: it is then *displaced*.
//
// Most blocks die young, within the run of events that made them, and the codec has paired those already
// (Event::releasedAgo). So a reader needs a table by address only for the blocks that outlive a run. For each
// run it looks up `lookups` in that table, in order, and then adds the `survivors`.
#pragma once

#include <tsl/robin_map.h>

#include <span>
#include <vector>

#include "formats/event.h"
#include "formats/hash.h"
#include "formats/stream.h"

namespace heapscape {

// The rule itself, for a reader that follows a few addresses: calls visit(address) for each address at which
// the event ends a block, if one is live there.
template <typename Visit>
void forEachAddressEnded(const Event& event, Visit&& visit) {
    if (event.releases()) visit(event.released);
    if (event.allocates()) visit(event.returned);
}

// Where releases may be missing, every allocation must be looked up to see whether its address is live.
enum class Releases : bool { AllRecorded, MayBeMissing };
Releases releasesOf(const Properties& trace, const StreamInfo& stream);

// Of consecutive events of one segment. Positions count from the first, and each list is in order.
struct Pairing {
    static constexpr uint32_t kSurvives = UINT32_MAX;
    static constexpr uint32_t kNoMaker = UINT32_MAX;

    // An event that may end a block from before the run.
    struct Lookup {
        uint32_t at;
        bool displaces;  // by the address that it returned; else it released one
    };
    // A block of the run whose address came back within it.
    struct Reuse {
        uint32_t made;
        uint32_t at;
    };

    std::span<const Event> events;
    std::vector<uint32_t> allocations;  // the events that allocate
    std::vector<uint32_t> withStack;    // those of them that have a stack
    std::vector<uint32_t> endedAt;      // for each event that allocates: where its block ended, or kSurvives
    std::vector<uint32_t> survivors;    // the events whose blocks outlive the run
    std::vector<uint32_t> paired;       // the events that release a block made in the run
    std::vector<Lookup> lookups;
    std::vector<Reuse> reuses;

    Address addressOf(Lookup lookup) const {
        return lookup.displaces ? events[lookup.at].returned : events[lookup.at].released;
    }
    // The event of the run that made the block which the one at `at` frees or reallocates. kNoMaker if there
    // is none, or if that block has been displaced since.
    uint32_t makerOf(uint32_t at) const {
        const uint32_t ago = events[at].releasedAgo;
        return ago - 1 < at && endedAt[at - ago] >= at ? at - ago : kNoMaker;
    }
    // The same, but kNoMaker too for a realloc that failed and left its block live.
    uint32_t makerOfEnded(uint32_t at) const {
        const uint32_t ago = events[at].releasedAgo;
        return ago - 1 < at && endedAt[at - ago] == at ? at - ago : kNoMaker;
    }
};

class Pairer {
public:
    explicit Pairer(Releases releases) : releases_(releases) {}

    // Reuses the memory of `pairing`.
    void pair(std::span<const Event> events, Pairing& pairing);

private:
    void findReuses(Pairing& pairing);

    Releases releases_;
    tsl::robin_map<Address, uint32_t, MixedHash> youngest_;  // the run's last allocation at each address
    std::vector<Pairing::Lookup> olderReleases_;
};

}  // namespace heapscape
