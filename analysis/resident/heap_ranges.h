// Which addresses belong to the heap: what the allocator has mapped, and the pages on which a block has
// lain, until they are unmapped. The second serves allocators whose mappings were not recorded.
// Beside that it keeps what explains free pages later, and the mappings that are the program's own.
#pragma once

#include "analysis/resident/heap_layout.h"
#include "analysis/resident/own_mappings.h"
#include "analysis/resident/split.h"
#include "analysis/state/heap_state.h"
#include "formats/range_map.h"

namespace heapscape::analysis {

class HeapRanges {
public:
    struct Region {
        GroupId group = GroupId::None;
        uint32_t serial = 0;  // counts up; a region that grows upwards keeps its own

        bool operator==(const Region&) const = default;
    };

    HeapRanges(const HeapLayout& layout, Grouping grouping);

    void addBaseline(std::span<const LiveBlock> blocks);
    void apply(const Batch& batch);
    void apply(const Note& note);

    const RangeMap<Region>& mapped() const { return mapped_; }
    const OwnMappings& own() const { return own_; }
    // The largest block whose release has raised glibc's thresholds, unless the program fixed them; else
    // blank.
    const LargeUse& thresholdMover() const { return thresholdMover_; }
    // The slab that the allocator announced there; else an empty range.
    AddressRange slabAt(Address address) const;
    // Appends the parts of a range of resident pages without live blocks that are the heap's.
    // `presumed` owns those of which nothing is known, if it is given.
    void addIdle(AddressRange range, std::optional<GroupId> presumed, std::vector<IdleSpan>& idle) const;

    void archive(auto& a) { a(mapped_, touched_, slabs_, largeUses_, own_, thresholdMover_, serials_); }

private:
    struct KnownPages {
        uint64_t group = 0;  // of 64 pages
        uint64_t pages = 0;  // a bit for each
    };

    bool isKnown(uint64_t page) const;
    void remember(uint64_t page);
    void forget(AddressRange pages);
    void touch(const LiveBlock& block);
    void touchAll(const Batch& batch, std::span<const uint32_t> allocations);
    void touchPages(AddressRange pages, GroupId group);
    void findThresholdMover(const Batch& batch);

    HeapLayout layout_;
    Grouping grouping_;
    RangeMap<Region> mapped_;
    RangeMap<GroupId> touched_;     // by the first block that lay there
    RangeMap<Address> slabs_;       // each with its own start, so that neighbours stay apart
    RangeMap<LargeUse> largeUses_;  // until a small block lies there
    OwnMappings own_;
    LargeUse thresholdMover_;
    uint32_t serials_ = 0;
    std::vector<KnownPages> known_;  // a direct-mapped cache of pages in touched_, and not in largeUses_
};

}  // namespace heapscape::analysis
