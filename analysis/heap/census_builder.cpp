#include "analysis/heap/census_builder.h"

#include <numeric>

#include "analysis/base/region_spread.h"
#include "analysis/resident/page_ledger.h"
#include "analysis/resident/trim.h"

namespace heapscape::analysis {
namespace {

// Calls visit(block's position, span's position) wherever a block lies on a span that has holes.
template <typename Visit>
void forEachPin(const HeapLayout& layout, const std::vector<LiveBlock>& blocks,
                const std::vector<UsedSpan>& spans, Visit visit) {
    size_t first = 0;
    Address reached;
    for (size_t i = 0; i < blocks.size(); ++i) {
        // Where a broken trace has blocks overlap, the first keeps the bytes, so that the cost stays linear.
        AddressRange range = layout.footprint(blocks[i]);
        range.begin = std::max(range.begin, reached);
        if (range.begin >= range.end) continue;
        reached = range.end;
        while (first < spans.size() && spans[first].range.end <= range.begin) ++first;
        for (size_t span = first; span < spans.size() && spans[span].range.begin < range.end; ++span) {
            if (spans[span].holes() != Bytes{}) visit(i, span);
        }
    }
}

std::vector<float> shareHoles(const HeapLayout& layout, const std::vector<LiveBlock>& blocks,
                              const std::vector<UsedSpan>& spans) {
    std::vector<float> shares(spans.size());
    forEachPin(layout, blocks, spans, [&](size_t, size_t span) { ++shares[span]; });
    for (size_t span = 0; span < spans.size(); ++span) {
        shares[span] = static_cast<float>(raw(spans[span].holes())) / std::max(shares[span], 1.0F);
    }
    std::vector<float> pinned(blocks.size());
    forEachPin(layout, blocks, spans, [&](size_t block, size_t span) { pinned[block] += shares[span]; });
    return pinned;
}

class GroupTable {
public:
    GroupTable(const Tally& tally, bool hasResidency)
        : sample_(tally.summary().sample), hasResidency_(hasResidency) {
        for (const GroupTally& group : tally.groups()) {
            Entry& entry = entryOf(group.id);
            entry.row.totals = group.totals;
            entry.row.counters = group.counters;
            entry.row.abandoned = group.abandoned;
            entry.classes.resize(group.sizeClasses.size());
            for (size_t i = 0; i < group.sizeClasses.size(); ++i) {
                entry.classes[i].row.allocations = group.sizeClasses[i].allocations;
                entry.classes[i].row.remoteFrees = group.sizeClasses[i].remoteFrees;
                entry.classes[i].row.threads = group.sizeClasses[i].threads;
            }
        }
    }

    // `resident` counts the block's whole footprint, and `pinned` is scaled. Blocks come in address order.
    void addBlock(GroupId group, const LiveBlock& block, Bytes resident, double pinned) {
        Entry& entry = entryOf(group);
        const size_t index = sizeClassIndex(block.usable());
        if (index >= entry.classes.size()) entry.classes.resize(index + 1);
        ClassEntry& sizeClass = entry.classes[index];
        const uint64_t weight = sample_.weightOf(block.address, block.size);
        const auto scaled = [&](Bytes bytes) { return Bytes{weight * raw(bytes)}; };
        sizeClass.row.live += scaled(block.size);
        sizeClass.row.usable += scaled(block.usable());
        sizeClass.row.blocks += weight;
        sizeClass.row.residentLive += scaled(std::min(block.size, resident));
        sizeClass.resident += real(scaled(resident)) + pinned;
        if (sample_.isWhole()) return;
        const uint64_t run = runOf(sample_, block.address);
        entry.residentSpread.add(run, (weight > 1 ? real(scaled(resident)) : 0) + pinned);
        if (weight <= 1) return;
        sizeClass.liveSpread.add(run, real(scaled(block.size)));
        entry.liveSpread.add(run, real(scaled(block.size)));
    }
    void addIdle(const IdleSpan& span) {
        Entry& entry = entryOf(span.group);
        entry.idle += span.bytes();
        if (!sample_.isWhole()) entry.idleSpread.add(runOf(sample_, span.range.begin), real(span.bytes()));
    }

    std::vector<GroupRow> rows() && {
        std::vector<GroupRow> rows;
        for (auto& [id, entry] : entries_) {
            GroupRow& row = rows.emplace_back(std::move(entry.row));
            row.id = id;
            double resident = static_cast<double>(raw(entry.idle));
            for (size_t i = 0; i < entry.classes.size(); ++i) {
                ClassEntry& sizeClass = entry.classes[i];
                if (sizeClass.row.blocks == 0 && sizeClass.row.allocations == 0) continue;
                sizeClass.row.sizeClass = sizeClassAt(i);
                sizeClass.row.resident = rounded(sizeClass.resident);
                // The class after that of the least large block still has some that were asked for as small.
                if (i <= sizeClassIndex(RegionSample::kLarge) + 1)
                    sizeClass.row.liveMargin = marginOfTotal(sample_, sizeClass.liveSpread.variance(sample_));
                resident += sizeClass.resident;
                row.residentLive += sizeClass.row.residentLive;
                row.sizeClasses.push_back(sizeClass.row);
            }
            row.resident = rounded(resident);
            row.liveMargin = marginOfTotal(sample_, entry.liveSpread.variance(sample_));
            row.residentMargin = marginOfTotal(
                sample_, entry.residentSpread.variance(sample_) + entry.idleSpread.variance(sample_));
        }
        return rows;
    }

private:
    struct ClassEntry {
        SizeClassRow row;
        double resident = 0;
        RegionSpread liveSpread;
    };
    struct Entry {
        GroupRow row;
        std::vector<ClassEntry> classes;
        Bytes idle;
        RegionSpread liveSpread;
        RegionSpread residentSpread;
        RegionSpread idleSpread;
    };

    Entry& entryOf(GroupId id) {
        if (last_ == nullptr || last_->first != id) last_ = &*entries_.try_emplace(id).first;
        return last_->second;
    }
    std::optional<Bytes> rounded(double bytes) const {
        return hasResidency_ ? std::optional(wholeBytes(bytes)) : std::nullopt;
    }

    RegionSample sample_;
    bool hasResidency_;
    std::map<GroupId, Entry> entries_;
    std::pair<const GroupId, Entry>* last_ = nullptr;
};

std::vector<GroupRow> groupRows(const Census& census, const Tally& tally, const HeapLayout& layout) {
    const Residency none;
    const Residency& residency = census.residency ? *census.residency : none;
    GroupTable table(tally, census.residency.has_value());
    ResidentCursor resident(residency.sample.resident);
    for (size_t i = 0; i < census.blocks.size(); ++i) {
        const LiveBlock& block = census.blocks[i];
        table.addBlock(groupOf(tally.summary().grouping, block.arena, block.thread), block,
                       resident.bytesIn(layout.footprint(block)),
                       census.residency ? residency.pinnedWeight * residency.pinned[i] : 0);
    }
    for (const IdleSpan& span : residency.idle) table.addIdle(span);
    return std::move(table).rows();
}

void addMargins(Census& census, RegionSample sample) {
    RegionSpread bytes;
    RegionSpread blocks;
    for (const LiveBlock& block : census.blocks) {
        const auto weight = static_cast<double>(sample.weightOf(block.address, block.size));
        if (weight <= 1) continue;
        bytes.add(runOf(sample, block.address), weight * real(block.size));
        blocks.add(runOf(sample, block.address), weight);
    }
    census.liveMargin = marginOfTotal(sample, bytes.variance(sample));
    // As if the regions that were missed were full of the smallest usual blocks.
    constexpr double kSmallBlock = 32;
    census.liveBlocksMargin = static_cast<uint64_t>(
        real(marginOfTotal(sample, blocks.variance(sample) * kSmallBlock * kSmallBlock)) / kSmallBlock);
}

}  // namespace

Census buildCensus(HeapModel model, Instant at, const HeapLayout& layout,
                   std::optional<Residency> residency) {
    const LivePoint totals = model.tally.point();
    Census census{at, std::move(model.state.live()).release(), totals.live, totals.usable, {}, {}};
    census.liveBlocks = totals.blocks;
    if (!layout.sample().isWhole()) addMargins(census, layout.sample());
    if (residency) {
        PageLedger ledger(layout, model.tally.summary().grouping);
        ledger.addBaseline(census.blocks);
        PageAccount account = ledger.account(model.ranges, residency->sample);
        SplitPoint& point = residency->point;
        point.split = splitOf(account, point.sample.anonymous, model.tally.metadata());
        residency->pinned = shareHoles(layout, census.blocks, account.used);
        if (account.estimate) {
            const double seen = std::accumulate(residency->pinned.begin(), residency->pinned.end(), 0.0);
            residency->pinnedWeight = seen > 0 ? real(point.split.holes) / seen : 0;
        }
        residency->trim = forecastTrim(layout, model.ranges, census.blocks, account.idle);
        residency->used = std::move(account.used);
        residency->idle = std::move(account.idle);
        residency->own = model.ranges.own().account(residency->sample);
        for (const auto& region : model.ranges.mapped().entries()) residency->regions.push_back(region.range);
        residency->thresholdMover = model.ranges.thresholdMover();
        census.residency = std::move(residency);
    }
    census.groups = groupRows(census, model.tally, layout);
    return census;
}

}  // namespace heapscape::analysis
