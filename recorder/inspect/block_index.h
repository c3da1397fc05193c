// Numbers the blocks of all of a process's heaps, and finds the block that an address lies in.
//
// A scan asks that of every word in the process. A small filter turns away most words that are no pointers.
// For the rest, the blocks are divided into spans without wide gaps, each with a table from the address to
// the few blocks near it. That takes about two bytes for a block.
#pragma once

#include <bitset>

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

// Counts from 0 through the first heap's blocks, and on through the next heap's.
enum class BlockNumber : uint32_t {};

class BlockIndex {
public:
    // Two bits of a number are left for its users' flags.
    static constexpr size_t kMostBlocks = size_t{1} << 30;

    struct Hit {
        const FoundBlock* block = nullptr;  // null if the address lies in none
        BlockNumber number{};
        bool mayBeFreeListLink = false;  // glibc links its free chunks by the last word of the block before
    };

    // The heaps must outlive it. Throws Error for more than kMostBlocks.
    explicit BlockIndex(std::span<const FoundHeap> heaps);

    size_t size() const { return firstNumbers_.back(); }
    BlockNumber firstOf(size_t heap) const { return static_cast<BlockNumber>(firstNumbers_[heap]); }
    const FoundBlock& operator[](BlockNumber number) const;

    // Without the high bits that no block's address has, where a program may keep a tag.
    Address untagged(uint64_t word) const { return Address{word & addressMask_}; }
    bool mayBeInBlock(Address address) const { return filter_[filterBit(address)]; }
    Hit find(Address address) const;
    // The same for many, which is faster since their cache misses overlap.
    static constexpr size_t kBatch = 64;
    void find(std::span<const Address> addresses, std::span<Hit, kBatch> hits) const;

private:
    static constexpr size_t kFilterBits = 1 << 18;
    static constexpr unsigned kFilterShift = 24;

    struct Span {
        AddressRange range;
        const FoundBlock* blocks = nullptr;
        uint32_t firstNumber = 0;
        uint32_t firstBucket = 0;
        unsigned bucketShift = 0;
        bool isGlibc = false;
    };

    static size_t filterBit(Address address) { return (raw(address) >> kFilterShift) % kFilterBits; }
    void addSpan(std::span<const FoundBlock> blocks, size_t firstNumber, bool isGlibc);
    const Span* spanAt(Address address) const;
    const uint32_t* bucketAt(const Span& span, Address address) const;
    static Hit search(const Span& span, const uint32_t* bucket, Address address);

    std::span<const FoundHeap> heaps_;
    std::vector<size_t> firstNumbers_{0};
    std::vector<Span> spans_;
    std::vector<Address> spanBegins_;
    std::vector<uint32_t> buckets_;  // in its span, the last block that begins at or before the bucket
    std::bitset<kFilterBits> filter_;
    uint64_t addressMask_ = 0;
};

}  // namespace heapscape::recorder
