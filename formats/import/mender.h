// Foreign logs are not exact, and a stream must be: no address may be live twice. An address that is
// handed out while live means that its release was lost, or was logged late by another thread (jemalloc
// logs a realloc after the old block has gone). Either way a free is put in just before the allocation.
// If the release then turns up, it is left out, so that each block is still freed exactly once.
#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <deque>

#include "formats/event.h"
#include "formats/hash.h"

namespace heapscape::importing {

struct Mends {
    uint64_t lostFrees = 0;
    uint64_t lateReleases = 0;
    uint64_t repeatedFrees = 0;  // left out
    uint64_t unknownFrees = 0;   // kept as they are
};

class Mender {
public:
    struct Mended {
        bool freeFirst = false;  // the block at event.returned must be freed before the event
        bool keep = true;
    };

    explicit Mender(Mends& counts) : counts_(counts) {}

    // May clear event.released.
    Mended mend(Event& event);
    bool isLive(Address address) const { return live_.contains(address); }
    bool sawUnknownFree() const { return sawUnknownFree_; }
    // From here on, a release that never turns up is to be expected.
    void expectLosses() { lossy_ = true; }

private:
    struct Takeover {
        ThreadId thread;
        uint64_t event;
    };

    // Returns whether the event still releases the block.
    bool release(const Event& event);
    bool isLate(const Event& event, const Takeover& takeover) const;
    void forgetOldTakeovers();

    Mends& counts_;
    tsl::robin_set<Address, MixedHash> live_;
    // Recent allocations at a live address, whose earlier block's release may yet be logged.
    tsl::robin_map<Address, Takeover, MixedHash> takeovers_;
    std::deque<std::pair<uint64_t, Address>> takeoverOrder_;
    uint64_t events_ = 0;
    bool sawUnknownFree_ = false;
    bool lossy_ = false;
};

}  // namespace heapscape::importing
