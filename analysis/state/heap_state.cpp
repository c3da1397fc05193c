#include "analysis/state/heap_state.h"

namespace heapscape::analysis {
namespace {

void putInOrder(std::vector<Departure>& departures) {
    const auto earlier = [](const Departure& a, const Departure& b) { return a.at < b.at; };
    if (!std::is_sorted(departures.begin(), departures.end(), earlier)) {
        std::stable_sort(departures.begin(), departures.end(), earlier);
    }
}

void displace(Batch& batch, const LiveBlock& block, uint32_t at) {
    batch.displaced.push_back({block, at});
    if (batch.madeHere(block)) {
        batch.endedAt[block.born() - batch.first] = at;
    } else {
        batch.departures.push_back({block, at});
    }
}

}  // namespace

void Batch::prepare(EventNumber firstEvent, std::span<const Event> run, Pairer& pairer) {
    first = firstEvent;
    pairer.pair(run, *this);
    arrivals.clear();
    for (size_t i = 0; i < survivors.size(); ++i) {
        if (i + kEventsAhead < survivors.size()) prefetch(survivors[i + kEventsAhead]);
        arrivals.push_back(blockAt(survivors[i]));
    }
}

const Batch& HeapState::apply(EventNumber first, std::span<const Event> events, std::span<const Note> notes) {
    batch_.notes = notes;
    batch_.prepare(first, events, pairer_);
    complete(batch_);
    return batch_;
}

// Older blocks leave before any survivor comes, since a survivor may have taken the address of one.
void HeapState::complete(Batch& batch) {
    batch.departures.clear();
    batch.unmatched.clear();
    batch.displaced.clear();
    for (const auto [made, at] : batch.reuses) displace(batch, batch.blockAt(made), at);
    endOlderBlocks(batch);
    keepSurvivors(batch);
    // Each of the three above finds displaced blocks in an order of its own.
    if (!batch.displaced.empty()) {
        putInOrder(batch.displaced);
        putInOrder(batch.departures);
    }
}

void HeapState::endOlderBlocks(Batch& batch) {
    const std::vector<Pairing::Lookup>& lookups = batch.lookups;
    const auto addressAt = [&](size_t i) {
        if (i + kEventsAhead < lookups.size())
            __builtin_prefetch(&batch.events[lookups[i + kEventsAhead].at]);
        return batch.addressOf(lookups[i]);
    };
    live_.visitPrefetched(lookups.size(), addressAt, [&](size_t i, LiveSet::Place place) {
        const Pairing::Lookup lookup = lookups[i];
        const bool found = live_.remove(place, [&](const LiveBlock& block) {
            batch.departures.push_back({block, lookup.at});
            if (lookup.displaces) batch.displaced.push_back({block, lookup.at});
        });
        if (!found && !lookup.displaces) batch.unmatched.push_back(lookup.at);
    });
}

// A stream that claims to have every release can still be wrong, and then a survivor finds its address taken.
// That is noticed here for free. The block that gives way may be an earlier survivor, which then is none.
void HeapState::keepSurvivors(Batch& batch) {
    live_.visitPrefetched(
        batch.arrivals.size(), [&](size_t i) { return batch.arrivals[i].address; },
        [&](size_t i, LiveSet::Place place) {
            live_.put(place, batch.arrivals[i],
                      [&](const LiveBlock& before) { displace(batch, before, batch.survivors[i]); });
        });
    if (batch.displaced.empty()) return;
    const auto hasEnded = [&](uint64_t at) { return batch.endedAt[at] != Batch::kSurvives; };
    std::erase_if(batch.survivors, hasEnded);
    std::erase_if(batch.arrivals,
                  [&](const LiveBlock& block) { return hasEnded(block.born() - batch.first); });
}

}  // namespace heapscape::analysis
