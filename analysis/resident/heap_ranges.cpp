#include "analysis/resident/heap_ranges.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kGroupPages = 64;
constexpr unsigned kKnownGroupsLog2 = 14;

size_t slotOf(uint64_t page) {
    // Neighbours stay neighbours, and arenas that lie a power of two apart do not meet.
    const uint64_t group = page / kGroupPages;
    return (group + (group >> kKnownGroupsLog2) * 2531) % (size_t{1} << kKnownGroupsLog2);
}

}  // namespace

HeapRanges::HeapRanges(const HeapLayout& layout, Grouping grouping)
    : layout_(layout), grouping_(grouping), known_(size_t{1} << kKnownGroupsLog2) {}

inline bool HeapRanges::isKnown(uint64_t page) const {
    const KnownPages& known = known_[slotOf(page)];
    return known.group == page / kGroupPages && (known.pages >> page % kGroupPages & 1) != 0;
}

void HeapRanges::remember(uint64_t page) {
    KnownPages& known = known_[slotOf(page)];
    if (known.group != page / kGroupPages) known = {page / kGroupPages, 0};
    known.pages |= uint64_t{1} << page % kGroupPages;
}

void HeapRanges::forget(AddressRange pages) {
    const uint64_t first = layout_.pageOf(pages.begin) / kGroupPages;
    const uint64_t last = layout_.pageOf(pages.end) / kGroupPages;
    if (last - first >= known_.size()) return known_.assign(known_.size(), {});
    for (uint64_t group = first; group <= last; ++group) known_[slotOf(group * kGroupPages)] = {};
}

[[gnu::noinline]] void HeapRanges::touch(const LiveBlock& block) {
    const AddressRange footprint = layout_.footprint(block);
    const uint64_t first = layout_.pageOf(footprint.begin);
    const uint64_t last = layout_.pageOf(footprint.end - Bytes{1});
    if (last - first <= 1 && isKnown(first) && isKnown(last)) return;
    const AddressRange pages = layout_.pagesAround(footprint);
    if (block.size >= LargeUse::kLeastSize) {
        largeUses_.assign(pages, LargeUse::by(block));
        forget(pages);
    } else {
        largeUses_.erase(pages);
        remember(first);
        remember(last);
    }
    touchPages(pages, groupOf(grouping_, block.arena, block.thread));
}

void HeapRanges::addBaseline(std::span<const LiveBlock> blocks) {
    for (const LiveBlock& block : blocks) touch(block);
}

void HeapRanges::touchPages(AddressRange pages, GroupId group) {
    std::vector<AddressRange> fresh;
    touched_.cover(pages, [&](AddressRange piece, const GroupId* owner) {
        if (owner == nullptr) fresh.push_back(piece);
    });
    for (const AddressRange piece : fresh) touched_.assign(piece, group);
}

// Nearly every block is small and lies on known pages, with room for any header. That needs no LiveBlock.
void HeapRanges::touchAll(const Batch& batch, std::span<const uint32_t> allocations) {
    constexpr Bytes kLargestHeader{16};
    constexpr Bytes kSmall{2048};
    for (const uint32_t at : allocations) {
        const Event& event = batch.events[at];
        const uint64_t first = layout_.pageOf(event.returned - kLargestHeader);
        const uint64_t last = layout_.pageOf(event.returned + event.extent() - Bytes{1});
        if (event.extent() > kSmall || !isKnown(first) || !isKnown(last)) [[unlikely]] {
            touch(batch.blockAt(at));
        }
    }
}

void HeapRanges::apply(const Batch& batch) {
    std::span<const uint32_t> rest = batch.allocations;
    for (const Note& note : batch.notes) {
        if (note.size == Bytes{}) continue;
        const auto before =
            static_cast<size_t>(std::ranges::lower_bound(rest, note.event - batch.first) - rest.begin());
        touchAll(batch, rest.first(before));
        rest = rest.subspan(before);
        apply(note);
    }
    touchAll(batch, rest);
    if (layout_.allocator() == AllocatorKind::Glibc) findThresholdMover(batch);
}

// glibc gives a large block a mapping of its own. When one of those is freed, it takes that size for usual,
// and from then on serves such blocks from the heap.
void HeapRanges::findThresholdMover(const Batch& batch) {
    constexpr Bytes kHighestThreshold = mebibytes(32);
    const auto unmapsBlock = [&](const Note& note) {
        return note.kind == NoteKind::Unmap && note.size > thresholdMover_.size &&
               note.size <= kHighestThreshold;
    };
    if (std::none_of(batch.notes.begin(), batch.notes.end(), unmapsBlock)) return;
    Endings(batch).before(UINT32_MAX, [&](const LiveBlock& block, uint32_t at) {
        if (block.size > thresholdMover_.size && block.size >= LargeUse::kLeastSize &&
            block.usable() < kHighestThreshold && layout_.isMappedApart(block) && isFree(batch.events[at].op))
            thresholdMover_ = LargeUse::by(block);
    });
}

void HeapRanges::apply(const Note& note) {
    const AddressRange range{note.address, note.address + note.size};
    if (range.begin >= range.end) return;
    own_.apply(note, layout_.pagesAround(range));
    if (note.kind == NoteKind::Map) {
        const GroupId group = groupOf(grouping_, note.arena, note.thread);
        const auto* below = mapped_.find(layout_.pagesAround(range).begin - Bytes{1});
        const bool grows = below != nullptr && below->value.group == group;
        mapped_.assign(layout_.pagesAround(range), {group, grows ? below->value.serial : ++serials_});
    } else if (note.kind == NoteKind::Unmap || note.kind == NoteKind::OwnMap) {
        const AddressRange pages = layout_.pagesWithin(range);
        mapped_.erase(pages);
        touched_.erase(pages);
        slabs_.erase(pages);
        largeUses_.erase(pages);
        forget(pages);
    } else if (note.kind == NoteKind::SlabMade) {
        slabs_.assign(layout_.pagesAround(range), note.address);
    } else if (note.kind == NoteKind::SlabFreed) {
        slabs_.erase(layout_.pagesAround(range));
    }
}

AddressRange HeapRanges::slabAt(Address address) const {
    const auto* slab = slabs_.find(address);
    return slab == nullptr ? AddressRange{} : slab->range;
}

void HeapRanges::addIdle(AddressRange range, std::optional<GroupId> presumed,
                         std::vector<IdleSpan>& idle) const {
    touched_.cover(range, [&](AddressRange part, const GroupId* toucher) {
        mapped_.cover(part, [&](AddressRange piece, const Region* region) {
            const GroupId mapper = region == nullptr ? GroupId::None : region->group;
            if (toucher != nullptr) {
                const bool mapperKnows = grouping_ == Grouping::ByArena && mapper != GroupId::None;
                largeUses_.cover(piece, [&](AddressRange used, const LargeUse* use) {
                    idle.push_back(
                        {used, mapperKnows ? mapper : *toucher, true, use != nullptr ? *use : LargeUse{}});
                });
            } else if (region != nullptr) {
                idle.push_back({piece, mapper, layout_.isInspected()});
            } else if (presumed) {
                idle.push_back({piece, *presumed, true});
            }
        });
    });
}

}  // namespace heapscape::analysis
