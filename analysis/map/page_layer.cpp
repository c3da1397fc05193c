// Live bytes per cell from the zoom levels, with or without a replay of the events in view.
#include <cstring>
#include <future>

#include "analysis/index/index_file.h"
#include "analysis/map/layers.h"
#include "analysis/map/stored_batches.h"

namespace heapscape::map {
namespace {

// Walks a level's columns forwards, adding their changes to the sums of the rows.
class LevelCursor {
public:
    // Starts at the last key that is not after `start`.
    LevelCursor(const HeapMap& map, size_t level, EventNumber start, const Rows& rows, RowSums& sums,
                const analysis::Progress& progress)
        : map_(map), level_(level), tiles_(map.zoom().levels[level].tiles), sums_(sums), progress_(progress) {
        for (size_t tile = 0; tile < tiles_.size() && tiles_[tile].last <= start; ++tile) {
            if (tiles_[tile].kind == TileKind::KeyStart) nextTile_ = tile;
        }
        placeSlots(rows);
        fetch();
    }

    void advanceTo(EventNumber instant) {
        while (position_ < tile_.size() || nextTile()) {
            ColumnHeader header{};
            const size_t left = tile_.size() - position_;
            if (left < sizeof header) throwDamagedIndex();
            std::memcpy(&header, &tile_[position_], sizeof header);
            if (header.instant > raw(instant)) return;
            if (header.changes > (left - sizeof header) / sizeof(PageChange)) throwDamagedIndex();
            position_ += sizeof header;
            for (uint32_t count = 0; count < header.changes; ++count, position_ += sizeof(PageChange)) {
                PageChange change{};
                std::memcpy(&change, &tile_[position_], sizeof change);
                apply(change);
            }
        }
    }

private:
    void placeSlots(const Rows& rows) {
        const OffsetRange shown = rows.offsets();
        binEnds_.assign(rows.count() + 2, 0);
        for (size_t row = 0; row < rows.count(); ++row) binEnds_[row + 1] = rows[row].end;
        for (const uint64_t firstPage : map_.zoom().groups) {
            for (uint64_t page = firstPage; page < firstPage + kGroupPages; ++page) {
                const Offset offset = map_.addresses().offsetOf(Address{page << kMapPageLog2});
                const size_t bin = offset < shown.begin  ? 0
                                   : offset >= shown.end ? rows.count() + 1
                                                         : rows.rowAt(offset) + 1;
                bins_.push_back(static_cast<uint32_t>(bin));
                pageEnds_.push_back(offset + kMapPage);
            }
        }
    }

    void apply(PageChange change) {
        const uint32_t slot = change.slotAndEdges / 4;
        if (slot >= bins_.size()) throwDamagedIndex();
        RowSums::Sum& sum = sums_.bin(bins_[slot]);
        sum.bytes += static_cast<uint64_t>(int64_t{change.bytes});
        if (const uint64_t edges = uint64_t{change.slotAndEdges % 4} - 1; edges != 0) {
            sum.bytes += edges * (binEnds_[bins_[slot]] - pageEnds_[slot]);
            sum.edges += edges;
        }
    }

    // Another thread unpacks the next tile meanwhile. Keys after the first changes say nothing new.
    void fetch() {
        while (pastKey_ && nextTile_ < tiles_.size() && tiles_[nextTile_].kind != TileKind::Changes)
            ++nextTile_;
        if (nextTile_ == tiles_.size()) return;
        pastKey_ = tiles_[nextTile_].kind == TileKind::Changes;
        ahead_ = std::async(std::launch::async, [this, name = tilePart(level_, nextTile_++)] {
            return map_.heap().index().get(name);
        });
    }

    bool nextTile() {
        if (!ahead_.valid()) return false;
        if (progress_.cancelled()) throw analysis::Cancelled();
        tile_ = ahead_.get();
        position_ = 0;
        fetch();
        return true;
    }

    const HeapMap& map_;
    size_t level_;
    const std::vector<Tile>& tiles_;
    RowSums& sums_;
    const analysis::Progress& progress_;
    std::vector<uint32_t> bins_;    // by slot
    std::vector<Offset> pageEnds_;  // by slot
    std::vector<Offset> binEnds_;
    size_t nextTile_ = 0;
    bool pastKey_ = false;
    Blob tile_;
    size_t position_ = 0;
    std::future<Blob> ahead_;
};

void copyLive(const RowSums& sums, Raster& raster, size_t column) {
    const std::span<Cell> cells = raster.column(column);
    sums.forEach(
        [&](size_t row, uint64_t bytes) { cells[row].live = share(bytes, raster.rows[row].size()); });
}

}  // namespace

void fillFromLevel(const HeapMap& map, size_t level, Raster& raster, const analysis::Progress& progress) {
    RowSums sums(raster.rows);
    LevelCursor cursor(map, level, raster.instants.front().event, raster.rows, sums, progress);
    for (size_t column = 0; column < raster.columns(); ++column) {
        progress.update("Drawing", column, raster.columns());
        cursor.advanceTo(raster.instants[column].event);
        copyLive(sums, raster, column);
    }
}

void fillFromPages(const HeapMap& map, Raster& raster, const analysis::Progress& progress) {
    const std::vector<EventNumber>& batches = map.zoom().batches;
    if (batches.empty()) return fillFromLevel(map, 0, raster, progress);
    const size_t first = map.zoom().batchAt(raster.instants.front().event);
    RowSums sums(raster.rows);
    LevelCursor(map, 0, batches[first], raster.rows, sums, progress).advanceTo(batches[first]);

    AxisCursor axis(map.addresses());
    size_t column = 0;
    const auto drawUpTo = [&](EventNumber now) {
        for (; column < raster.columns() && raster.instants[column].event <= now; ++column)
            copyLive(sums, raster, column);
    };
    // A column's picture does not depend on the order of the changes since the one before.
    const auto draw = [&](const StoredBatch& batch, size_t) {
        const std::span<const Event> events = batch.events;
        const auto change = [&](Address address, Bytes size, uint64_t weight) {
            sums.add(axis.offsetsOf(rangeOf(address, size)), weight);
        };
        auto allocation = batch.allocations.begin();
        auto paired = batch.paired.begin();
        auto leaver = batch.leavers.begin();
        for (uint32_t begin = 0; begin < events.size();) {
            drawUpTo(batch.first + begin);
            if (column == raster.columns()) return;
            const auto end =
                static_cast<uint32_t>(std::min(raster.instants[column].event - batch.first, events.size()));
            for (; allocation != batch.allocations.end() && *allocation < end; ++allocation) {
                if (batch.endedAt[*allocation] >= end)
                    change(events[*allocation].returned, events[*allocation].size, 1);
            }
            for (; paired != batch.paired.end() && *paired < end; ++paired) {
                if (const uint32_t made = batch.makerOfEnded(*paired); made < begin)
                    change(events[made].returned, events[made].size, RowSums::kRemove);
            }
            for (; leaver != batch.leavers.end() && leaver->at < end; ++leaver) {
                const analysis::LiveBlock& block = leaver->block;
                if (block.inherited || block.born() < batch.first + begin)
                    change(block.address, block.size, RowSums::kRemove);
            }
            begin = end;
        }
    };
    const size_t last = map.zoom().batchAt(raster.instants.back().event);
    visitStoredBatches(map, {.first = first, .end = last + 1, .inOrder = draw}, progress);
    drawUpTo(EventNumber{UINT64_MAX});
}

}  // namespace heapscape::map
