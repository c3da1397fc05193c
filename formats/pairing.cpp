#include "formats/pairing.h"

#include <array>
#include <utility>

#include "formats/properties.h"

namespace heapscape {
namespace {

// Whether the next event allocates or frees is as hard to predict as the program was, and a wrong guess costs
// more than all the rest. So this loop has no branch: it writes each position to the end of every list, and
// moves the end only of those where it belongs. A segment is larger than the cache, so it is read only once.
void sortEvents(Pairing& pairing) {
    constexpr uint32_t kStretch = 1024;
    const Event* const events = pairing.events.data();
    const auto count = static_cast<uint32_t>(pairing.events.size());
    // The one beyond the events takes what belongs nowhere.
    pairing.endedAt.assign(count + 1, Pairing::kSurvives);
    uint32_t* const endedAt = pairing.endedAt.data();
    std::array<uint32_t, kStretch> allocations;
    std::array<uint32_t, kStretch> withStack;
    std::array<uint32_t, kStretch> paired;
    std::array<Pairing::Lookup, kStretch> lookups;
    for (uint32_t begin = 0; begin < count; begin += kStretch) {
        uint32_t* allocation = allocations.data();
        uint32_t* stacked = withStack.data();
        uint32_t* pair = paired.data();
        Pairing::Lookup* lookup = lookups.data();
        for (uint32_t at = begin; at < std::min(begin + kStretch, count); ++at) {
            const Event& event = events[at];
            const uint32_t allocates = event.allocates();
            const uint32_t releases =
                uint32_t{event.released != Address{}} & (allocates | uint32_t{event.size == Bytes{}});
            // A releasedAgo of 0 wraps around, and so counts as older than the run.
            const uint32_t ago = event.releasedAgo;
            const uint32_t pairs = releases & uint32_t{ago - 1 < at};
            const uint32_t hasStack = event.stack != StackId::None;
            *allocation = *stacked = *pair = at;
            *lookup = {at, false};
            endedAt[count + ((at - ago - count) & (0 - pairs))] = at;
            allocation += allocates;
            stacked += allocates & hasStack;
            pair += pairs;
            lookup += releases - pairs;
        }
        pairing.allocations.insert(pairing.allocations.end(), allocations.data(), allocation);
        pairing.withStack.insert(pairing.withStack.end(), withStack.data(), stacked);
        pairing.paired.insert(pairing.paired.end(), paired.data(), pair);
        pairing.lookups.insert(pairing.lookups.end(), lookups.data(), lookup);
    }
    pairing.endedAt.pop_back();
}

// Without a branch, likewise.
void listSurvivors(Pairing& pairing) {
    size_t kept = 0;
    pairing.survivors.resize(pairing.allocations.size());
    for (const uint32_t at : pairing.allocations) {
        pairing.survivors[kept] = at;
        kept += pairing.endedAt[at] == Pairing::kSurvives ? 1 : 0;
    }
    pairing.survivors.resize(kept);
}

}  // namespace

Releases releasesOf(const Properties& trace, const StreamInfo& stream) {
    const bool imported = property::text(trace, property::kOrigin).value_or("").starts_with("import");
    const bool doubtful = imported || stream.lostAny() || !stream.pool.empty();
    return doubtful ? Releases::MayBeMissing : Releases::AllRecorded;
}

void Pairer::pair(std::span<const Event> events, Pairing& pairing) {
    pairing.events = events;
    pairing.allocations.clear();
    pairing.withStack.clear();
    pairing.paired.clear();
    pairing.lookups.clear();
    pairing.reuses.clear();
    sortEvents(pairing);
    if (releases_ == Releases::MayBeMissing) findReuses(pairing);
    listSurvivors(pairing);
}

// The run's first allocation at an address may displace an older block, which only the reader's table can
// tell. Any later one displaces the allocation before it, unless that has been released in between.
void Pairer::findReuses(Pairing& pairing) {
    youngest_.clear();
    olderReleases_.swap(pairing.lookups);
    pairing.lookups.clear();
    auto release = olderReleases_.begin();
    for (const uint32_t at : pairing.allocations) {
        // A realloc releases before it allocates.
        for (; release != olderReleases_.end() && release->at <= at; ++release)
            pairing.lookups.push_back(*release);
        const auto [entry, isFirst] = youngest_.try_emplace(pairing.events[at].returned, at);
        if (isFirst) {
            pairing.lookups.push_back({at, true});
        } else if (const uint32_t before = std::exchange(entry.value(), at); pairing.endedAt[before] > at) {
            pairing.endedAt[before] = at;
            pairing.reuses.push_back({before, at});
        }
    }
    pairing.lookups.insert(pairing.lookups.end(), release, olderReleases_.end());
}

}  // namespace heapscape
