#include "analysis/resident/heap_layout.h"

#include "formats/properties.h"

namespace heapscape::analysis {

HeapLayout::HeapLayout(const Properties& trace, const StreamInfo& stream)
    : sample_(property::regionSample(stream.properties)), isInspected_(property::isInspection(stream)) {
    const uint64_t pageSize = property::number(trace, property::kPageSize).value_or(0);
    if (std::has_single_bit(pageSize) && pageSize >= 4096 && pageSize <= (1U << 20)) {
        pageShift_ = static_cast<unsigned>(std::countr_zero(pageSize));
    }
    if (const KnownAllocator* known = knownAllocator(stream.allocator)) allocator_ = known->kind;
    unusedPagesAreTables_ = allocator_ == AllocatorKind::Jemalloc && stream.beginning == Beginning::Empty &&
                            property::text(trace, property::kHugePages) != "always";
    lacksEarlyMaps_ =
        !isInspected_ && (stream.beginning == Beginning::Baseline || stream.beginning == Beginning::MidRun);
}

// Classes below four pages live in slabs of the fewest pages that leave no remainder. Within that many
// pages, only one page boundary lies a whole number of blocks below any given block.
AddressRange HeapLayout::jemallocSlab(const LiveBlock& block) const {
    constexpr uint32_t kMaxSlabPages = 7;
    const auto page = static_cast<uint32_t>(raw(pageSize()));
    if (block.usable() == Bytes{} || raw(block.usable()) >= 4 * page) return {};
    const auto size = static_cast<uint32_t>(raw(block.usable()));
    const uint32_t pages =
        size >> std::min<unsigned>(static_cast<unsigned>(std::countr_zero(size)), pageShift_);
    if (pages == 1 || pages > kMaxSlabPages) return {};
    const uint64_t own = pageOf(block.address);
    const auto offset = static_cast<uint32_t>(raw(block.address - startOf(own)));
    for (uint32_t back = 0; back < pages && back <= own; ++back) {
        if ((offset + back * page) % size == 0) return {startOf(own - back), startOf(own - back + pages)};
    }
    return {};
}

}  // namespace heapscape::analysis
