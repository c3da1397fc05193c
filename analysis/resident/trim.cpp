#include "analysis/resident/trim.h"

namespace heapscape::analysis {
namespace {

constexpr GroupId kGlibcMainArena{0};
// malloc_trim keeps a free chunk's size word and links, and the size word that ends it.
constexpr Bytes kFreeChunkHead{48};
constexpr Bytes kFreeChunkTail{8};

const LiveBlock* firstBlockFrom(std::span<const LiveBlock> blocks, Address address) {
    const auto below = [&](const LiveBlock& block) { return block.address < address; };
    return std::to_address(std::partition_point(blocks.begin(), blocks.end(), below));
}

// A thread arena's top is the free end of its newest heap. malloc_trim passes it by.
RangeMap<bool> threadArenaTops(const HeapRanges& ranges, std::span<const LiveBlock> blocks) {
    std::map<GroupId, RangeMap<HeapRanges::Region>::Entry> newest;
    for (const auto& entry : ranges.mapped().entries()) {
        if (entry.value.group == kGlibcMainArena || entry.value.group == GroupId::None) continue;
        auto& known = newest.try_emplace(entry.value.group, entry).first->second;
        if (entry.value.serial >= known.value.serial) known = entry;
    }
    RangeMap<bool> tops;
    for (const auto& [group, heap] : newest) {
        const LiveBlock* above = firstBlockFrom(blocks, heap.range.end);
        const Address lastEnd = above == blocks.data() ? Address{} : (above - 1)->range().end;
        tops.assign({std::max(lastEnd, heap.range.begin), heap.range.end}, true);
    }
    return tops;
}

TrimForecast glibcTrim(const HeapLayout& layout, const HeapRanges& ranges, std::span<const LiveBlock> blocks,
                       const std::vector<IdleSpan>& idle) {
    const RangeMap<bool> tops = threadArenaTops(ranges, blocks);
    Bytes total;
    Bytes onTop;
    for (const IdleSpan& span : idle) {
        AddressRange range = span.range;
        const LiveBlock* above = firstBlockFrom(blocks, range.begin);
        if (above != blocks.data())
            range.begin = std::max(range.begin, (above - 1)->range().end + kFreeChunkHead);
        if (above != blocks.data() + blocks.size()) {
            range.end = std::min(range.end, layout.footprint(*above).begin - kFreeChunkTail);
        }
        tops.cover(layout.pagesWithin(range), [&](AddressRange piece, const bool* isTop) {
            (isTop == nullptr ? total : onTop) += span.scaled(piece.size());
        });
    }
    // One block that the sample lacks makes a top into free pages like any others.
    if (!layout.sample().isWhole() && onTop > fraction(total, 10)) return {total + onTop, true};
    return {total, false};
}

}  // namespace

TrimForecast forecastTrim(const HeapLayout& layout, const HeapRanges& ranges,
                          std::span<const LiveBlock> blocks, const std::vector<IdleSpan>& idle) {
    if (layout.allocator() == AllocatorKind::Glibc) return glibcTrim(layout, ranges, blocks, idle);
    // Free pages inside used slabs count as holes, so they are not among these. Ours keep their tables
    // on pages that never hold a block.
    TrimForecast forecast{{}, layout.allocator() == AllocatorKind::Other};
    for (const IdleSpan& span : idle) {
        if (span.everUsed || layout.allocator() != AllocatorKind::Hsmalloc) forecast.bytes += span.bytes();
    }
    return forecast;
}

}  // namespace heapscape::analysis
