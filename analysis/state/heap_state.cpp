#include "analysis/state/heap_state.h"

#include <array>
#include <utility>

#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

// Calls visit(position) for each position in turn, having prefetched the slots of a batch of them.
template <typename AddressAt, typename Visit>
void visitPrefetched(const LiveSet& live, std::span<const uint32_t> positions, AddressAt addressAt,
                     Visit visit) {
    std::array<Address, LiveSet::kPrefetchBatch> addresses;
    while (!positions.empty()) {
        const auto batch = positions.first(std::min(positions.size(), addresses.size()));
        std::transform(batch.begin(), batch.end(), addresses.begin(), addressAt);
        live.prefetch(std::span(addresses).first(batch.size()));
        for (const uint32_t position : batch) visit(position);
        positions = positions.subspan(batch.size());
    }
}

void putInOrder(std::vector<Departure>& departures) {
    const auto earlier = [](const Departure& a, const Departure& b) { return a.at < b.at; };
    if (!std::is_sorted(departures.begin(), departures.end(), earlier)) {
        std::stable_sort(departures.begin(), departures.end(), earlier);
    }
}

}  // namespace

Releases releasesOf(const Properties& trace, const StreamInfo& stream) {
    const bool imported = property::text(trace, property::kOrigin).value_or("").starts_with("import");
    const bool doubtful = imported || stream.lostAny() || !stream.pool.empty();
    return doubtful ? Releases::MayBeMissing : Releases::AllRecorded;
}

const HeapStep& HeapState::apply(EventNumber first, std::span<const Event> events,
                                 std::span<const Note> notes) {
    step_.first = first;
    step_.events = events;
    step_.notes = notes;
    step_.endedAt.assign(events.size(), HeapStep::kSurvives);
    step_.departures.clear();
    step_.unmatched.clear();
    step_.displaced.clear();
    pairWithinStep();
    if (releases_ == Releases::MayBeMissing) findDisplaced();
    lookUpOlder();
    keepSurvivors();
    if (!step_.displaced.empty()) {
        putInOrder(step_.displaced);
        putInOrder(step_.departures);
    }
    return step_;
}

// Also lists the allocations, and the releases of older blocks. The first loop has no branch, since what
// comes next in a trace is hard to predict: it writes every entry, and steps past those that belong.
void HeapState::pairWithinStep() {
    const std::span<const Event> events = step_.events;
    const auto count = static_cast<uint32_t>(events.size());
    for (std::vector<uint32_t>* list : {&step_.allocations, &step_.paired, &lookups_})
        list->resize(count + 1);
    uint32_t* allocation = step_.allocations.data();
    uint32_t* paired = step_.paired.data();
    uint32_t* lookup = lookups_.data();
    for (uint32_t at = 0; at < count; ++at) {
        const Event& event = events[at];
        const size_t allocates = event.allocates();
        const size_t releases =
            size_t{event.released != Address{}} & (allocates | size_t{event.size == Bytes{}});
        const size_t young = event.releasedAgo - 1 < at;
        *allocation = *paired = *lookup = at;
        allocation += allocates;
        paired += releases & young;
        lookup += releases & ~young;
    }
    step_.allocations.resize(static_cast<size_t>(allocation - step_.allocations.data()));
    step_.paired.resize(static_cast<size_t>(paired - step_.paired.data()));
    lookups_.resize(static_cast<size_t>(lookup - lookups_.data()));
    for (const uint32_t at : step_.paired) step_.endedAt[at - events[at].releasedAgo] = at;
}

// Ends each block whose address is handed out again before any release of it.
void HeapState::findDisplaced() {
    youngest_.clear();
    std::vector<uint32_t> olderReleases;
    olderReleases.swap(lookups_);
    auto release = olderReleases.begin();
    for (const uint32_t at : step_.allocations) {
        for (; release != olderReleases.end() && *release <= at; ++release) releaseOlder(*release);
        const auto [entry, isFirst] = youngest_.try_emplace(step_.events[at].returned, at);
        if (isFirst) {
            live_.remove(step_.events[at].returned, [&](const LiveBlock& older) { displace(older, at); });
        } else if (const uint32_t before = std::exchange(entry.value(), at); step_.endedAt[before] > at) {
            displace(step_.blockAt(before), at);
        }
    }
    lookups_.assign(release, olderReleases.end());
}

void HeapState::lookUpOlder() {
    visitPrefetched(
        live_, lookups_, [&](uint32_t at) { return step_.events[at].released; },
        [&](uint32_t at) { releaseOlder(at); });
}

void HeapState::releaseOlder(uint32_t at) {
    const auto depart = [&](const LiveBlock& block) { step_.departures.push_back({block, at}); };
    if (!live_.remove(step_.events[at].released, depart)) step_.unmatched.push_back(at);
}

void HeapState::keepSurvivors() {
    const auto ended = [&](uint32_t at) { return step_.endedAt[at] != HeapStep::kSurvives; };
    size_t kept = 0;
    step_.survivors.resize(step_.allocations.size());
    for (const uint32_t at : step_.allocations) {
        step_.survivors[kept] = at;
        kept += ended(at) ? 0 : 1;
    }
    step_.survivors.resize(kept);
    visitPrefetched(
        live_, step_.survivors, [&](uint32_t at) { return step_.events[at].returned; },
        [&](uint32_t at) {
            if (const auto before = live_.put(step_.blockAt(at))) displace(*before, at);
        });
    if (!step_.displaced.empty()) std::erase_if(step_.survivors, ended);
}

void HeapState::displace(const LiveBlock& block, uint32_t at) {
    step_.displaced.push_back({block, at});
    if (step_.madeHere(block)) {
        step_.endedAt[block.born() - step_.first] = at;
    } else {
        step_.departures.push_back({block, at});
    }
}

}  // namespace heapscape::analysis
