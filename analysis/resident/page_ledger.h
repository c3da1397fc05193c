// How many bytes of each page live blocks take. It is kept up to date as blocks come and go, so that
// splitting a page sample costs one look at each page, however many blocks there are.
#pragma once

#include <array>

#include "analysis/resident/page_account.h"

namespace heapscape::analysis {

class PageLedger {
public:
    PageLedger(const HeapLayout& layout, Grouping grouping) : layout_(layout), grouping_(grouping) {}

    void addBaseline(std::span<const LiveBlock> blocks);
    void apply(const Batch& batch);

    PageAccount account(const HeapRanges& ranges, const PageSample& sample) const;

    void archive(auto& a) { a(chunks_, positions_, insides_, scaledLive_); }

private:
    static constexpr uint64_t kChunkPages = 64;

    struct Page {
        uint32_t live = 0;
        uint32_t occupied = 0;
        GroupId group = GroupId::None;  // this and the slab are those of the latest block
        uint8_t pageInSlab = 0;
        uint8_t slabPages = 0;
    };
    using Chunk = std::array<Page, kChunkPages>;
    // The pages of a large block but its first and last, which are not entered one by one.
    struct Inside {
        AddressRange range;
        Address liveEnd;
        GroupId group;
    };

    template <bool Adding>
    void change(const LiveBlock& block);
    Page& page(uint64_t number);
    bool holdsBlock(Address address) const;
    Bytes scaledSize(const LiveBlock& block) const;

    HeapLayout layout_;
    Grouping grouping_;
    std::vector<Chunk> chunks_;
    tsl::robin_map<uint64_t, uint32_t, MixedHash> positions_;  // in chunks_, by a chunk's number
    std::map<Address, Inside> insides_;                        // by the block's address
    Bytes scaledLive_{};                                       // kept only where regions were sampled
};

}  // namespace heapscape::analysis
