// Sampling by address, as `record --regions N` does it. The address space is cut into regions of 64 KiB, and
// one region in each run of N is chosen at random, so that a layout that repeats does not line up with it.
//
// A block is kept, from its allocation to its release, if it is large or if any byte that was asked for lies
// in a chosen region. So all that lies in a chosen region is known, and holes there are exact. Mappings,
// notes and page samples are never sampled. A realloc is two blocks: it lacks `released` if the old one was
// not kept, and is a realloc to size 0 if the new one was not.
//
// Header only, because the probe uses it too. docs/format.md is the specification.
#pragma once

#include "formats/types.h"

namespace heapscape {

class RegionSample {
public:
    static constexpr unsigned kRegionLog2 = 16;
    static constexpr Bytes kRegion{uint64_t{1} << kRegionLog2};
    static constexpr Bytes kLarge{16 << 10};
    // The choice repeats after so many regions, 4 GiB, so that the probe can look it up in a table.
    static constexpr uint64_t kPeriod = uint64_t{1} << 16;
    static constexpr uint64_t kMostOneIn = 1024;

    static constexpr bool isValid(uint64_t oneIn) {
        return oneIn != 0 && oneIn <= kMostOneIn && (oneIn & (oneIn - 1)) == 0;
    }

    constexpr RegionSample() = default;  // chooses every region
    constexpr RegionSample(uint64_t oneIn, uint64_t seed) : mask_(oneIn - 1), seed_(seed) {}

    constexpr bool operator==(const RegionSample&) const = default;
    constexpr bool isWhole() const { return mask_ == 0; }
    constexpr uint64_t oneIn() const { return mask_ + 1; }
    constexpr uint64_t seed() const { return seed_; }

    // Whether the region of this address is chosen.
    constexpr bool chooses(Address address) const {
        const uint64_t region = (raw(address) >> kRegionLog2) % kPeriod;
        const uint64_t run = ((region | mask_) ^ seed_) * 0x9e3779b97f4a7c15;
        return (((run ^ run >> 32) * 0xbf58476d1ce4e5b9 >> 54 ^ region) & mask_) == 0;
    }
    constexpr bool keeps(Address block, Bytes size) const {
        return size >= kLarge || chooses(block) || (size != Bytes{} && chooses(block + size - Bytes{1}));
    }
    // For how many blocks a kept one stands in a total. One that only reaches into a chosen region stands for
    // none: it is there to explain the region's pages.
    constexpr uint64_t weightOf(Address block, Bytes size) const {
        if (size >= kLarge) return 1;
        return chooses(block) ? oneIn() : 0;
    }

private:
    uint64_t mask_ = 0;
    uint64_t seed_ = 0;
};

}  // namespace heapscape
