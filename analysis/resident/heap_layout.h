// What analysis knows of how the recorded allocator lays blocks out on pages.
#pragma once

#include "analysis/state/live_block.h"
#include "formats/allocators.h"
#include "formats/region_sample.h"
#include "formats/stream.h"

namespace heapscape::analysis {

class HeapLayout {
public:
    HeapLayout(const Properties& trace, const StreamInfo& stream);

    AllocatorKind allocator() const { return allocator_; }
    // Whether pages that the allocator mapped, but on which no block ever lay, hold its tables. Elsewhere
    // they may be free lists, the rest of a huge page, or older than the stream.
    bool unusedPagesAreTables() const { return unusedPagesAreTables_; }
    // Whether the stream lacks the notes of what was mapped before it began.
    bool lacksEarlyMaps() const { return lacksEarlyMaps_; }
    // Whether the heap was found by inspection, so that any free page of it may once have held a block.
    bool isInspected() const { return isInspected_; }
    // The regions whose small blocks the stream has.
    RegionSample sample() const { return sample_; }
    Bytes pageSize() const { return Bytes{uint64_t{1} << pageShift_}; }
    uint64_t pageOf(Address address) const { return raw(address) >> pageShift_; }
    Address startOf(uint64_t page) const { return Address{page << pageShift_}; }
    // The pages that hold any of the range, and those that lie wholly within it.
    AddressRange pagesAround(AddressRange range) const {
        return {startOf(pageOf(range.begin)), startOf(pageOf(range.end - Bytes{1}) + 1)};
    }
    AddressRange pagesWithin(AddressRange range) const {
        const Address end = startOf(pageOf(range.end));
        return {std::min(startOf(pageOf(range.begin - Bytes{1}) + 1), end), end};
    }

    // A block's usable bytes with its header. Never empty, and clear of the very top of the address space.
    AddressRange footprint(const LiveBlock& block) const {
        constexpr Address kTop{UINT64_MAX << 32};
        const AddressRange range = block.range();
        const Address begin =
            std::min(range.begin - std::min(headerOf(block), Bytes{raw(range.begin)}), kTop - Bytes{1});
        return {begin, std::clamp(range.end, begin + Bytes{1}, kTop)};
    }

    // Whether glibc gave the block a mapping of its own.
    bool isMappedApart(const LiveBlock& block) const {
        if (allocator_ != AllocatorKind::Glibc || block.arena != ArenaId::None) return false;
        // It reaches to the mapping's end or, since 2.43, to a word before that.
        return raw(block.usable()) % 16 == 0 ||
               (raw(block.usable()) > 2048 && (raw(block.range().end) + 8) % 4096 == 0);
    }

    // The slab of a jemalloc block, which follows from its address and size class; else an empty range.
    AddressRange slabOf(const LiveBlock& block) const {
        return allocator_ == AllocatorKind::Jemalloc ? jemallocSlab(block) : AddressRange{};
    }

private:
    // glibc puts one word before a chunk, and two before a chunk that is a mapping of its own.
    Bytes headerOf(const LiveBlock& block) const {
        if (allocator_ != AllocatorKind::Glibc) return {};
        return Bytes{raw(block.usable()) % 16 == 0 || isMappedApart(block) ? 16U : 8U};
    }
    AddressRange jemallocSlab(const LiveBlock& block) const;

    AllocatorKind allocator_ = AllocatorKind::Other;
    RegionSample sample_;
    unsigned pageShift_ = 12;
    bool unusedPagesAreTables_ = false;
    bool lacksEarlyMaps_ = false;
    bool isInspected_ = false;
};

// Measures ranges against a sorted list of resident ones. The ranges must come in order of their beginnings.
class ResidentCursor {
public:
    explicit ResidentCursor(const std::vector<AddressRange>& resident)
        : next_(resident.begin()), end_(resident.end()) {}

    template <typename Visit>
    void forEachIn(AddressRange range, Visit&& visit) {
        if (range.begin >= range.end) return;
        while (next_ != end_ && next_->end <= range.begin) ++next_;
        for (auto run = next_; run != end_ && run->begin < range.end; ++run) {
            visit(AddressRange{std::max(run->begin, range.begin), std::min(run->end, range.end)});
        }
    }
    Bytes bytesIn(AddressRange range) {
        Bytes total;
        forEachIn(range, [&](AddressRange piece) { total += piece.size(); });
        return total;
    }

private:
    std::vector<AddressRange>::const_iterator next_;
    std::vector<AddressRange>::const_iterator end_;
};

}  // namespace heapscape::analysis
