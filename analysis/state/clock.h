// Converts between a stream's event numbers and its wall time, from the times of its notes.
#pragma once

#include <vector>

#include "analysis/state/live_block.h"

namespace heapscape::analysis {

// The moment after `event` events. A process can sit idle there while its allocator purges, so the time
// says which of the notes at that event number have happened.
struct Instant {
    EventNumber event{};
    Nanoseconds time{};

    constexpr auto operator<=>(const Instant&) const = default;
};

class Clock {
public:
    Clock() = default;
    explicit Clock(std::vector<Instant> ticks) : ticks_(std::move(ticks)) {}

    // In order. A very long stream keeps ever fewer of its ticks, so that memory stays bounded.
    void add(Instant tick);

    // The time of the last note before the event; 0 in a stream without a clock.
    Nanoseconds timeOf(EventNumber event) const;
    // The first event that happened after `time`; `end` if none did.
    EventNumber eventAfter(Nanoseconds time, EventNumber end) const;
    Nanoseconds bornAt(const LiveBlock& block) const {
        return block.inherited ? Nanoseconds{block.birth} : timeOf(block.born());
    }
    const std::vector<Instant>& ticks() const { return ticks_; }

    void archive(auto& a) { a(ticks_, resolution_); }

private:
    std::vector<Instant> ticks_;  // one for each event number at most
    Nanoseconds resolution_{};
};

}  // namespace heapscape::analysis
