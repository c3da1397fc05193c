// Cells from a replay that knows every live block, and so can classify, filter and outline them.
#include <bit>
#include <cmath>

#include "analysis/map/layers.h"
#include "analysis/map/narrow_replay.h"

namespace heapscape::map {
namespace {

using analysis::LiveBlock;

constexpr uint64_t kLeastOutlinedRows = 4;
constexpr size_t kLeastOutlinedColumns = 3;
// Up to here, following the blocks in view one by one is quicker than a replay of the whole heap.
constexpr uint64_t kMostNarrowBytes = 8 << 20;
constexpr uint64_t kLeastNarrowing = 4;
constexpr uint64_t kCertain = 256;  // the weight of a block that surely meets the filter

class BlockSweep {
public:
    BlockSweep(const HeapMap& map, const Classifier& classifier, Raster& raster)
        : classifier_(classifier),
          raster_(raster),
          axis_(map.addresses()),
          shown_(map.addresses().addressesOf(raster.rows.offsets())),
          live_(raster.rows),
          births_(raster.rows),
          categories_(classifier.categories.size(), RowSums(raster.rows)),
          lit_(classifier.lights ? raster.columns() + 1 : 0, RowSums(raster.rows)),
          perhapsLit_(lit_),
          first_(map.zoom().first),
          events_(std::max<uint64_t>(map.zoom().end - first_, 1)),
          bytes_(raster.rows.count()),
          most_(raster.rows.count()) {
        // A row's bytes times their births must fit in a sum.
        const auto bits = static_cast<int>(std::bit_width(events_) + std::bit_width(raster.rows[0].size()));
        birthShift_ = std::clamp(bits - 62, 0, 63);
    }

    void begin(const LiveBlock& block) {
        if (isShown(block)) change(block, 1);
    }

    void end(const LiveBlock& block, std::optional<EventNumber> died) {
        if (!isShown(block)) return;
        change(block, RowSums::kRemove);
        const bool seen =
            column_ > 0 && (block.inherited || block.born() < raster_.instants[column_ - 1].event);
        if (seen) noteLife({block, died});
    }

    // Draws the columns whose instants are not after `now`.
    void drawUpTo(EventNumber now) {
        for (; column_ < raster_.columns() && raster_.instants[column_].event <= now; ++column_) drawColumn();
    }

    void finishLighting() {
        shine(perhapsLit_, Light::Perhaps);
        shine(lit_, Light::Yes);
    }

private:
    void shine(std::vector<RowSums>& changes, Light light) {
        std::vector<uint64_t> lit(raster_.rows.count());
        for (size_t column = 0; column + 1 < changes.size(); ++column) {
            const std::span<Cell> cells = raster_.column(column);
            changes[column].forEach([&](size_t row, uint64_t bytes) {
                if ((lit[row] += bytes) == 0) return;
                Cell& cell = cells[row];
                cell.light = light;
                const int both = cell.lit + share(lit[row], kCertain * raster_.rows[row].size());
                cell.lit = static_cast<uint8_t>(std::min<int>(both, cell.live));
            });
        }
    }

    bool isShown(const LiveBlock& block) const { return rangeOf(block.address, block.size).overlaps(shown_); }
    OffsetRange offsetsOf(const LiveBlock& block) {
        return axis_.offsetsOf(rangeOf(block.address, block.size));
    }

    void change(const LiveBlock& block, uint64_t sign) {
        const OffsetRange offsets = offsetsOf(block);
        live_.add(offsets, sign);
        if (!categories_.empty()) categories_[classifier_.categoryOf(block)].add(offsets, sign);
        if (classifier_.colouring == Colouring::Age && !block.inherited) {
            births_.add(offsets, sign * ((block.born() - first_) >> birthShift_));
        }
    }

    // A filter may ask how long a block lived, so blocks are lit when they end, back to their first column.
    void noteLife(const BlockLife& life) {
        const Light light = classifier_.lights ? classifier_.lights(life.block, life.died) : Light::No;
        const bool tall = raw(life.block.size) / kLeastOutlinedRows >= raster_.rows[0].size();
        if (light == Light::No && !tall) return;
        const auto unborn = [&](Instant at) {
            return !life.block.inherited && at.event <= life.block.born();
        };
        const auto& instants = raster_.instants;
        const auto first = static_cast<size_t>(
            std::partition_point(instants.begin(), instants.end(), unborn) - instants.begin());
        if (tall && column_ - first >= kLeastOutlinedColumns) raster_.outlines.push_back(life);
        if (light == Light::No) return;
        std::vector<RowSums>& changes = light == Light::Yes ? lit_ : perhapsLit_;
        uint64_t weight = kCertain;
        if (light == Light::Perhaps && classifier_.chanceOf)
            weight = static_cast<uint64_t>(std::llround(kCertain * classifier_.chanceOf(life.block)));
        changes[first].add(offsetsOf(life.block), weight);
        changes[column_].add(offsetsOf(life.block), RowSums::kRemove * weight);
    }

    void drawColumn() {
        const std::span<Cell> cells = raster_.column(column_);
        live_.forEach([&](size_t row, uint64_t bytes) {
            cells[row].live = share(bytes, raster_.rows[row].size());
            bytes_[row] = bytes;
            most_[row] = 0;
        });
        for (size_t category = 0; category < categories_.size(); ++category) {
            categories_[category].forEach([&](size_t row, uint64_t bytes) {
                if (bytes <= most_[row]) return;
                most_[row] = bytes;
                cells[row].key = static_cast<uint8_t>(category);
            });
        }
        if (classifier_.colouring != Colouring::Age) return;
        const auto now = static_cast<double>(raster_.instants[column_].event - first_);
        births_.forEach([&](size_t row, uint64_t sum) {
            if (bytes_[row] == 0) return;
            const double birth =
                std::ldexp(static_cast<double>(sum) / static_cast<double>(bytes_[row]), birthShift_);
            cells[row].key = ageKey((now - birth) / static_cast<double>(events_));
        });
    }

    const Classifier& classifier_;
    Raster& raster_;
    AxisCursor axis_;
    AddressRange shown_;
    RowSums live_;
    RowSums births_;
    std::vector<RowSums> categories_;
    std::vector<RowSums> lit_;  // by column: the change since the column before
    std::vector<RowSums> perhapsLit_;
    EventNumber first_;
    uint64_t events_;
    int birthShift_ = 0;
    size_t column_ = 0;  // the next to draw
    std::vector<uint64_t> bytes_;
    std::vector<uint64_t> most_;
};

// Each of these two returns the blocks that are live at `end`.
std::vector<LiveBlock> sweepNarrowly(const HeapMap& map, AddressRange range, EventNumber begin,
                                     EventNumber end, BlockSweep& sweep, const analysis::Progress& progress) {
    NarrowReplay replay(map, range, begin, progress);
    for (const LiveBlock& block : replay.live()) sweep.begin(block);
    const auto onArrive = [&](const LiveBlock& block, EventNumber event) {
        sweep.drawUpTo(event);
        sweep.begin(block);
    };
    const auto onLeave = [&](const LiveBlock& block, EventNumber event) {
        sweep.drawUpTo(event);
        sweep.end(block, event);
    };
    replay.advanceTo(end, onArrive, onLeave);
    return replay.live();
}

std::vector<LiveBlock> sweepWholeHeap(const HeapMap& map, EventNumber begin, EventNumber end,
                                      BlockSweep& sweep, const analysis::Progress& progress) {
    const auto onBegin = [&](std::span<const LiveBlock> blocks) {
        for (const LiveBlock& block : blocks) sweep.begin(block);
    };
    const auto onBatch = [&](const analysis::Batch& batch) {
        sweep.drawUpTo(batch.first);
        batch.forEachChange([&](const LiveBlock& block, uint32_t at) { sweep.end(block, batch.first + at); },
                            [&](uint32_t at) {
                                if (batch.events[at].allocates()) sweep.begin(batch.blockAt(at));
                                sweep.drawUpTo(batch.first + at + 1);
                            });
    };
    return map.heap().replay(begin, end, progress, onBatch, onBegin);
}

}  // namespace

void fillFromBlocks(const HeapMap& map, const Classifier& classifier, Raster& raster,
                    const analysis::Progress& progress) {
    BlockSweep sweep(map, classifier, raster);
    const OffsetRange shown = raster.rows.offsets();
    const EventNumber begin = raster.instants.front().event;
    const EventNumber end = raster.instants.back().event;
    const std::vector<LiveBlock> left =
        shown.size() <= std::min(kMostNarrowBytes, map.addresses().size() / kLeastNarrowing)
            ? sweepNarrowly(map, map.addresses().addressesOf(shown), begin, end, sweep, progress)
            : sweepWholeHeap(map, begin, end, sweep, progress);
    sweep.drawUpTo(EventNumber{UINT64_MAX});
    for (const LiveBlock& block : left) sweep.end(block, std::nullopt);
    sweep.finishLighting();
    raster.filtered = static_cast<bool>(classifier.lights);
}

}  // namespace heapscape::map
