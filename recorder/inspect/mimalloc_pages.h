// mimalloc's "pages": runs of 64 KiB slices, each cut into blocks of one size. Version 2 keeps their records
// at the start of aligned segments, and version 3 in a map of all addresses. Either way a page comes to this.
#pragma once

#include "recorder/inspect/loaded_modules.h"
#include "recorder/inspect/walk_limits.h"

namespace heapscape::recorder {

constexpr Bytes kMimallocSlice{64 << 10};

struct MimallocPage {
    Address start{};
    Bytes blockSize{};
    uint16_t reserved = 0;  // the blocks that fit
    uint16_t capacity = 0;  // those that have been made so far
    uint16_t used = 0;      // with those that other threads have freed and the owner has not yet collected
    // The heads of three lists through the free blocks.
    Address free{};
    Address freedByOwner{};
    Address freedByOthers{};

    AddressRange made() const { return {start, start + Bytes{capacity * raw(blockSize)}}; }
    bool isBlock(Address at) const { return made().contains(at) && raw(at - start) % raw(blockSize) == 0; }
    // What holds of a page at any instant after it has been set up.
    bool isSound() const {
        const auto isNullOrBlock = [&](Address at) { return at == Address{} || isBlock(at); };
        return raw(blockSize) >= 8 && raw(blockSize) % 8 == 0 && raw(blockSize) < uint64_t{1} << 47 &&
               raw(start) < uint64_t{1} << 57 && reserved != 0 && capacity <= reserved && used <= capacity &&
               isNullOrBlock(free) && isNullOrBlock(freedByOwner) && isNullOrBlock(freedByOthers);
    }
};

struct MimallocMemory {
    std::vector<MimallocPage> pages{};  // each is sound
    std::vector<Address> delayed{};     // freed blocks that wait on their heap's list, and so count as used
    std::vector<AddressRange> owned{};  // all its memory, in any order and perhaps overlapping
    std::vector<AddressRange> tables{};
    const ImageModule* module = nullptr;
};

// Each adds what it finds, and throws BrokenHeap if that is mimalloc's but cannot be read.
void readMimallocSegments(const ProcessImage& image, const std::vector<ImageModule>& modules,
                          MimallocMemory& found, Disagreements& disagreements, StepBudget& budget);
void readMimallocPageMap(const ProcessImage& image, const std::vector<ImageModule>& modules,
                         MimallocMemory& found, Disagreements& disagreements, StepBudget& budget);

}  // namespace heapscape::recorder
