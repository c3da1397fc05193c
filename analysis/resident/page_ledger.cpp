#include "analysis/resident/page_ledger.h"

#include "analysis/base/region_spread.h"
#include "analysis/resident/sampled_pages.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kLargePages = 16;
constexpr AddressRange kEverywhere{Address{}, Address{UINT64_MAX}};

Bytes overlap(AddressRange a, AddressRange b) {
    return a.overlaps(b) ? std::min(a.end, b.end) - std::max(a.begin, b.begin) : Bytes{};
}

// Joins pieces that come in address order into spans: one for each slab, else one for each piece.
class SpanBuilder {
public:
    SpanBuilder(const HeapRanges& ranges, const std::vector<AddressRange>& resident, size_t expected)
        : ranges_(ranges), resident_(resident) {
        spans_.reserve(expected);
    }

    // The span to which the piece's amounts should be added; null if overlapping blocks got there first.
    // A slab counts only as far as it lies within `limit`.
    [[gnu::always_inline]] UsedSpan* spanFor(AddressRange piece, AddressRange slab, GroupId group,
                                             AddressRange limit) {
        const Address reached = spans_.empty() ? Address{} : spans_.back().range.end;
        if (piece.begin < reached) return piece.end <= reached ? &spans_.back() : nullptr;
        if (slab.size() == Bytes{}) slab = ranges_.slabAt(piece.begin);
        if (slab.contains(piece.begin))
            piece = {std::max({slab.begin, reached, limit.begin}),
                     std::max(std::min(slab.end, limit.end), piece.end)};
        return &spans_.emplace_back(
            UsedSpan{.range = piece, .resident = resident_.bytesIn(piece), .group = group});
    }
    Bytes residentIn(AddressRange piece) { return resident_.bytesIn(piece); }

    std::vector<UsedSpan> finish() {
        for (UsedSpan& span : spans_) {
            span.occupied = std::min(span.occupied, span.resident);
            span.live = std::min(span.live, span.occupied);
        }
        return std::move(spans_);
    }

private:
    const HeapRanges& ranges_;
    ResidentCursor resident_;
    std::vector<UsedSpan> spans_;
};

// How far the gap above a used span shares its mapping with blocks: up to the next span, or to the break.
std::optional<Address> endOfNeighbourhood(const std::vector<Mapping>& mappings, Address begin, Address end) {
    const auto mapping = std::partition_point(mappings.begin(), mappings.end(),
                                              [&](const Mapping& each) { return each.range.end < begin; });
    if (mapping == mappings.end() || mapping->range.begin >= begin) return std::nullopt;
    if (end < mapping->range.end) return end;
    return mapping->kind == MappingKind::Break ? std::optional(mapping->range.end) : std::nullopt;
}

// Where the early mappings are unknown, pages between two blocks in one mapping are presumed the heap's.
std::vector<IdleSpan> idleBetween(const std::vector<UsedSpan>& used, const HeapRanges& ranges,
                                  const PageSample& sample, bool presume) {
    std::vector<IdleSpan> idle;
    ResidentCursor cursor(sample.resident);
    for (size_t above = 0; above <= used.size(); ++above) {
        AddressRange gap{above == 0 ? Address{} : used[above - 1].range.end,
                         above == used.size() ? Address{UINT64_MAX} : used[above].range.begin};
        if (gap.begin >= gap.end) continue;
        if (const auto end =
                presume ? endOfNeighbourhood(sample.mappings, gap.begin, gap.end) : std::nullopt) {
            cursor.forEachIn({gap.begin, *end},
                             [&](AddressRange piece) { ranges.addIdle(piece, used[above - 1].group, idle); });
            gap.begin = *end;
        }
        cursor.forEachIn(gap, [&](AddressRange piece) { ranges.addIdle(piece, std::nullopt, idle); });
    }
    return idle;
}

// A huge page is resident whole, so its unused pages are free ones. As many as there are may be that.
std::vector<IdleSpan> takeTables(std::vector<IdleSpan>& idle, Bytes huge) {
    std::vector<IdleSpan> tables;
    std::erase_if(idle, [&](const IdleSpan& span) {
        if (span.everUsed) return false;
        const bool mayBeHuge = huge != Bytes{};
        huge = excess(huge, span.bytes());
        if (!mayBeHuge) tables.push_back(span);
        return !mayBeHuge;
    });
    return tables;
}

}  // namespace

[[gnu::always_inline]] inline PageLedger::Page& PageLedger::page(uint64_t number) {
    auto position = positions_.find(number / kChunkPages);
    if (position == positions_.end()) [[unlikely]] {
        position = positions_.emplace(number / kChunkPages, static_cast<uint32_t>(chunks_.size())).first;
        chunks_.emplace_back();
    }
    return chunks_[position->second][number % kChunkPages];
}

bool PageLedger::holdsBlock(Address address) const {
    const uint64_t number = layout_.pageOf(address);
    const auto position = positions_.find(number / kChunkPages);
    return position != positions_.end() && chunks_[position->second][number % kChunkPages].occupied != 0;
}

Bytes PageLedger::scaledSize(const LiveBlock& block) const {
    return Bytes{raw(block.size) * layout_.sample().weightOf(block.address, block.size)};
}

template <bool Adding>
[[gnu::always_inline]] inline void PageLedger::change(const LiveBlock& block) {
    const AddressRange footprint = layout_.footprint(block);
    const AddressRange requested{block.address, block.address + std::min(block.size, block.range().size())};
    const AddressRange slab = Adding ? layout_.slabOf(block) : AddressRange{};
    const GroupId group = groupOf(grouping_, block.arena, block.thread);
    const uint64_t first = layout_.pageOf(footprint.begin);
    const uint64_t last = layout_.pageOf(footprint.end - Bytes{1});
    const bool large = last - first >= kLargePages;
    for (uint64_t number = first; number <= last; number += large ? last - first : 1) {
        const AddressRange range{layout_.startOf(number), layout_.startOf(number + 1)};
        const auto live = static_cast<uint32_t>(raw(overlap(range, requested)));
        const auto occupied = static_cast<uint32_t>(raw(overlap(range, footprint)));
        Page& entry = page(number);
        if constexpr (Adding) {
            const uint64_t slabStart = layout_.pageOf(slab.begin);
            entry = {entry.live + live, entry.occupied + occupied, group,
                     static_cast<uint8_t>(number - slabStart),
                     static_cast<uint8_t>(layout_.pageOf(slab.end) - slabStart)};
        } else {
            entry.live -= live;
            entry.occupied -= occupied;
        }
    }
    if (!large) return;
    if constexpr (Adding) {
        const AddressRange inside{layout_.startOf(first + 1), layout_.startOf(last)};
        insides_[block.address] = {inside, std::min(requested.end, inside.end), group};
    } else {
        insides_.erase(block.address);
    }
}

void PageLedger::addBaseline(std::span<const LiveBlock> blocks) {
    for (const LiveBlock& block : blocks) change<true>(block);
    if (layout_.sample().isWhole()) return;
    for (const LiveBlock& block : blocks) scaledLive_ += scaledSize(block);
}

void PageLedger::apply(const Batch& batch) {
    for (const Departure& departure : batch.departures) change<false>(departure.block);
    for (const LiveBlock& block : batch.arrivals) change<true>(block);
    if (layout_.sample().isWhole()) return;
    for (const Departure& departure : batch.departures) scaledLive_ -= scaledSize(departure.block);
    for (const LiveBlock& block : batch.arrivals) scaledLive_ += scaledSize(block);
}

PageAccount PageLedger::account(const HeapRanges& ranges, const PageSample& sample) const {
    std::vector<std::pair<uint64_t, const Chunk*>> chunks;
    for (const auto& [number, position] : positions_) chunks.emplace_back(number, &chunks_[position]);
    std::sort(chunks.begin(), chunks.end());

    const RegionSample regions = layout_.sample();
    const bool isWhole = regions.isWhole();
    SpanBuilder spans(ranges, sample.resident, chunks.size() * kChunkPages + insides_.size());
    auto inside = insides_.begin();
    const auto addInsidesBelow = [&](Address limit) {
        for (; inside != insides_.end() && inside->second.range.begin < limit; ++inside) {
            const Inside& pages = inside->second;
            if (UsedSpan* span = spans.spanFor(pages.range, {}, pages.group, kEverywhere)) {
                span->occupied += spans.residentIn(pages.range);
                span->live += spans.residentIn({pages.range.begin, pages.liveEnd});
            }
        }
    };
    for (const auto& [chunkNumber, chunk] : chunks) {
        for (uint64_t i = 0; i < kChunkPages; ++i) {
            const Page& entry = (*chunk)[i];
            if (entry.occupied == 0) continue;
            const uint64_t number = chunkNumber * kChunkPages + i;
            const AddressRange range{layout_.startOf(number), layout_.startOf(number + 1)};
            if (!isWhole && !regions.chooses(range.begin)) continue;
            const uint64_t slabStart = number - entry.pageInSlab;
            const AddressRange slab{layout_.startOf(slabStart), layout_.startOf(slabStart + entry.slabPages)};
            addInsidesBelow(range.begin);
            UsedSpan* span =
                spans.spanFor(range, slab, entry.group, isWhole ? kEverywhere : regionAround(range.begin));
            if (span == nullptr) continue;
            span->weight = static_cast<float>(regions.oneIn());
            if (spans.residentIn(range) == Bytes{}) continue;
            span->live += Bytes{entry.live};
            span->occupied += Bytes{entry.occupied};
        }
    }
    addInsidesBelow(kEverywhere.end);
    PageAccount account{spans.finish(), {}};
    account.idle = idleBetween(account.used, ranges, sample, layout_.lacksEarlyMaps());
    if (!isWhole) keepChosen(account.idle, regions);
    if (layout_.unusedPagesAreTables())
        account.tables = takeTables(account.idle, sample.info.huge.value_or(Bytes{}));
    if (!isWhole) {
        estimateUnseenPages(account, {layout_, ranges, sample, scaledLive_,
                                      [this](Address page) { return holdsBlock(page); }});
    }
    return account;
}

}  // namespace heapscape::analysis
