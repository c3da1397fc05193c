// Where regions were sampled, the share of each cell of which nothing is known.
//
// The axis folds most such space away. What remains is where a large block has lain, and the pages that
// blocks reach into from a chosen region. Small blocks may lie there unseen, so it must not pass for free
// space.
#include "analysis/base/region_spread.h"
#include "analysis/map/layers.h"

namespace heapscape::map {

void fillUnsampled(const HeapMap& map, Raster& raster) {
    // Beyond this, the chosen regions are too many to count, and far too small to see.
    constexpr Bytes kMostCounted{uint64_t{1} << 38};
    const AddressRange shown = map.addresses().addressesOf(raster.rows.offsets());
    RowSums unchosen(raster.rows);
    AxisCursor axis(map.addresses());
    for (const Stretch& stretch : map.addresses().stretches()) {
        if (!stretch.addresses.overlaps(shown)) continue;
        const AddressRange range{std::max(stretch.addresses.begin, shown.begin),
                                 std::min(stretch.addresses.end, shown.end)};
        unchosen.add(axis.offsetsOf(range));
        if (range.size() > kMostCounted) continue;
        analysis::forEachChosen(map.heap().summary().sample, range, [&](AddressRange chosen) {
            unchosen.add(axis.offsetsOf(chosen), RowSums::kRemove);
        });
    }
    std::vector<uint8_t> shares(raster.rows.count());
    unchosen.forEach(
        [&](size_t row, uint64_t bytes) { shares[row] = share(bytes, raster.rows[row].size()); });
    for (size_t column = 0; column < raster.columns(); ++column) {
        const std::span<Cell> cells = raster.column(column);
        for (size_t row = 0; row < cells.size(); ++row)
            cells[row].unsampled = std::min(shares[row], static_cast<uint8_t>(255 - cells[row].live));
    }
}

}  // namespace heapscape::map
