// Follows a stream's live blocks, a run of events at a time.
//
// Most blocks die young. Within a batch they are paired by formats/pairing.h, and only those that
// outlive the batch reach the live set. Whoever needs no more than the state between batches can likewise
// look at the arrivals and the departures alone.
#pragma once

#include <span>

#include "analysis/state/live_set.h"
#include "formats/note.h"
#include "formats/pairing.h"

namespace heapscape::analysis {

// A block from before a batch, and the position in the batch of the event that ended it.
struct Departure {
    LiveBlock block;
    uint32_t at = 0;
};

// A loop over a few of a batch's events asks for them this many ahead.
constexpr size_t kEventsAhead = 16;

// What a run of events did: how they pair among themselves, and which older blocks they ended.
struct Batch : Pairing {
    EventNumber first{};
    std::span<const Note> notes;        // their event numbers run from first to end(), both included
    std::vector<LiveBlock> arrivals;    // the blocks of the survivors
    std::vector<Departure> departures;  // in order
    std::vector<uint32_t> unmatched;    // the events that released a block that nobody knew
    // Blocks that ended because their address was handed out again: their release is not in the trace.
    // In order, and also listed in endedAt or departures.
    std::vector<Departure> displaced;

    EventNumber end() const { return first + events.size(); }
    LiveBlock blockAt(uint32_t position) const {
        return LiveBlock::madeBy(events[position], first + position);
    }

    void prefetch(uint32_t position) const {
        __builtin_prefetch(&events[position].released);
        __builtin_prefetch(&events[position].stackThinning);
    }
    // Does all that needs no live set: the Pairing, and the arrivals.
    void prepare(EventNumber firstEvent, std::span<const Event> run, Pairer& pairer);

    // In order of events: onEnd(block, position) for each block that the event ends, then onEvent(position).
    template <typename OnEnd, typename OnEvent>
    void forEachChange(OnEnd&& onEnd, OnEvent&& onEvent) const {
        auto departure = departures.begin();
        auto lost = displaced.begin();
        const auto count = static_cast<uint32_t>(events.size());
        for (uint32_t at = 0; at < count; ++at) {
            if (const uint32_t made = makerOfEnded(at); made != kNoMaker) onEnd(blockAt(made), at);
            for (; departure != departures.end() && departure->at == at; ++departure)
                onEnd(departure->block, at);
            for (; lost != displaced.end() && lost->at == at; ++lost) {
                if (madeHere(lost->block)) onEnd(lost->block, at);
            }
            onEvent(at);
        }
    }

    bool madeHere(const LiveBlock& block) const { return !block.inherited && block.born() >= first; }
};

// Goes through the blocks that end in a batch, a stretch of events at a time. This is much faster than
// forEachChange, whose branches are as hard to predict as the program was.
class Endings {
public:
    explicit Endings(const Batch& batch)
        : batch_(batch),
          paired_(batch.paired.begin()),
          departure_(batch.departures.begin()),
          lost_(batch.displaced.begin()) {}

    // Calls onEnd(block, position) for those that end before position `end`, in no particular order.
    template <typename OnEnd>
    void before(uint32_t end, OnEnd&& onEnd) {
        for (; paired_ != batch_.paired.end() && *paired_ < end; ++paired_) {
            const uint32_t made = batch_.makerOfEnded(*paired_);
            if (made != Batch::kNoMaker) onEnd(batch_.blockAt(made), *paired_);
        }
        for (; departure_ != batch_.departures.end() && departure_->at < end; ++departure_)
            onEnd(departure_->block, departure_->at);
        for (; lost_ != batch_.displaced.end() && lost_->at < end; ++lost_) {
            if (batch_.madeHere(lost_->block)) onEnd(lost_->block, lost_->at);
        }
    }

private:
    const Batch& batch_;
    std::vector<uint32_t>::const_iterator paired_;
    std::vector<Departure>::const_iterator departure_;
    std::vector<Departure>::const_iterator lost_;
};

using heapscape::Releases;
using heapscape::releasesOf;

class HeapState {
public:
    explicit HeapState(Releases releases, LiveSet live = {})
        : releases_(releases), pairer_(releases), live_(std::move(live)) {}

    // Applies consecutive events of one segment. The result is valid until the next call.
    const Batch& apply(EventNumber first, std::span<const Event> events, std::span<const Note> notes = {});
    // The same for a batch that is prepared. It fills in the rest.
    void complete(Batch& batch);

    Releases releases() const { return releases_; }
    LiveSet& live() { return live_; }
    const LiveSet& live() const { return live_; }

private:
    void endOlderBlocks(Batch& batch);
    void keepSurvivors(Batch& batch);

    Releases releases_;
    Pairer pairer_;
    LiveSet live_;
    Batch batch_;
};

}  // namespace heapscape::analysis
