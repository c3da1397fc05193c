#include "analysis/state/heap_state.h"

#include <array>

namespace heapscape::analysis {
namespace {

// A large live set is far bigger than the cache, so each look-up waits for memory. Asking for the slots of a
// few dozen items before visiting any lets those waits overlap.
template <typename Item, typename AddressOf, typename Visit>
void visitPrefetched(const LiveSet& live, std::span<const Item> items, AddressOf addressOf, Visit visit) {
    std::array<Address, LiveSet::kPrefetchBatch> addresses;
    while (!items.empty()) {
        const auto group = items.first(std::min(items.size(), addresses.size()));
        std::transform(group.begin(), group.end(), addresses.begin(), addressOf);
        live.prefetch(std::span(addresses).first(group.size()));
        for (const Item item : group) visit(item);
        items = items.subspan(group.size());
    }
}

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

const Batch& HeapState::apply(EventNumber first, std::span<const Event> events, std::span<const Note> notes) {
    batch_.first = first;
    batch_.notes = notes;
    pairer_.pair(events, batch_);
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
    visitPrefetched<Pairing::Lookup>(
        live_, batch.lookups, [&](Pairing::Lookup lookup) { return batch.addressOf(lookup); },
        [&](Pairing::Lookup lookup) {
            const bool found = live_.remove(batch.addressOf(lookup), [&](const LiveBlock& block) {
                batch.departures.push_back({block, lookup.at});
                if (lookup.displaces) batch.displaced.push_back({block, lookup.at});
            });
            if (!found && !lookup.displaces) batch.unmatched.push_back(lookup.at);
        });
}

// A stream that claims to have every release can still be wrong, and then a survivor finds its address taken.
// That is noticed here for free. The block that gives way may be an earlier survivor, which then is none.
void HeapState::keepSurvivors(Batch& batch) {
    visitPrefetched<uint32_t>(
        live_, batch.survivors, [&](uint32_t at) { return batch.events[at].returned; },
        [&](uint32_t at) {
            if (const auto before = live_.put(batch.blockAt(at))) displace(batch, *before, at);
        });
    if (batch.displaced.empty()) return;
    std::erase_if(batch.survivors, [&](uint32_t at) { return batch.endedAt[at] != Batch::kSurvives; });
}

}  // namespace heapscape::analysis
