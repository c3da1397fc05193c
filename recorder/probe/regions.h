// Which blocks are recorded under `--regions`; formats/region_sample.h has the rule.
//
// A release has only an address to go by. That settles it for a block that starts in a chosen region. Other
// kept blocks are *strays*: large, or reaching into the next region. No two live strays start in the same 16
// KiB, so a table with a slot for each 16 KiB knows them exactly, with no lock. It is private memory, which a
// fork copies, and takes one part in 8,192 of the address space in which there are strays.
#pragma once

#include "formats/region_sample.h"
#include "recorder/probe/system.h"

namespace heapscape::probe {

// Chooses every region until the settings have been read.
[[gnu::visibility("hidden")]] extern RegionSample regions;

// For each region of the sample's period. A whole recording never writes to it, so there it takes no memory.
enum class RegionState : uint8_t { Chosen, Passed, HasHadStrays };
[[gnu::visibility("hidden")]] extern std::atomic<RegionState> regionStates[RegionSample::kPeriod];

void chooseRegions(RegionSample sample);

[[gnu::always_inline]] inline std::atomic<RegionState>& stateAt(Address address) {
    return regionStates[(raw(address) >> RegionSample::kRegionLog2) % RegionSample::kPeriod];
}

class Strays {
public:
    // False if there is no memory for its slot.
    bool add(Address block);
    [[gnu::always_inline]] bool has(Address block) const {
        if (stateAt(block).load(std::memory_order_relaxed) != RegionState::HasHadStrays) return false;
        const Slot* leaf = leaves_[leafOf(block)].load(std::memory_order_acquire);
        return leaf != nullptr && leaf[slotOf(block)].load(std::memory_order_relaxed) == markOf(block);
    }
    // Before the block can be reused. Returns whether it was one.
    bool remove(Address block);
    void clear();

private:
    using Slot = std::atomic<uint16_t>;
    static constexpr uint64_t kGranule = raw(RegionSample::kLarge);
    static constexpr uint64_t kLeafSlots = uint64_t{1} << 20;
    static constexpr size_t kLeafBytes = kLeafSlots * sizeof(Slot);
    static constexpr uint64_t kLeaves = (uint64_t{1} << machine::kAddressBits) / kGranule / kLeafSlots;

    static constexpr uint64_t leafOf(Address block) { return raw(block) / kGranule / kLeafSlots % kLeaves; }
    static constexpr uint64_t slotOf(Address block) { return raw(block) / kGranule % kLeafSlots; }
    static constexpr uint16_t markOf(Address block) {
        return static_cast<uint16_t>(raw(block) % kGranule + 1);
    }

    std::atomic<Slot*> leaves_[kLeaves];
};

[[gnu::visibility("hidden")]] extern Strays strays;

inline Address addressOf(const void* block) {
    return Address{reinterpret_cast<uintptr_t>(block)};
}

[[gnu::always_inline]] inline bool startsInSample(const void* block) {
    return stateAt(addressOf(block)).load(std::memory_order_relaxed) == RegionState::Chosen;
}

// A quick test, for a block that starts outside the sample. False for nearly all that are no strays.
[[gnu::always_inline]] inline bool mayBeStray(const void* block, size_t size) {
    return size >= raw(RegionSample::kLarge) ||
           raw(addressOf(block)) % raw(RegionSample::kRegion) + size > raw(RegionSample::kRegion);
}

// For a block that has just been obtained. Calls that failed are always recorded.
[[gnu::always_inline]] inline bool mayBeKept(const void* block, size_t size) {
    return startsInSample(block) || mayBeStray(block, size) || block == nullptr;
}

}  // namespace heapscape::probe
