#include "recorder/inspect/walk_limits.h"

#include <algorithm>

namespace heapscape::recorder {

void orderAndCheck(FoundHeap& heap) {
    std::ranges::sort(heap.regions, {}, [](const FoundRegion& region) { return region.range.begin; });
    std::ranges::sort(heap.tables, {}, &AddressRange::begin);
    heap.tables.erase(std::unique(heap.tables.begin(), heap.tables.end()), heap.tables.end());
    std::vector<AddressRange> all = heap.tables;
    for (const FoundRegion& region : heap.regions) all.push_back(region.range);
    std::ranges::sort(all, {}, &AddressRange::begin);
    const auto overlap = std::ranges::adjacent_find(
        all, [](AddressRange low, AddressRange high) { return low.end > high.begin; });
    if (overlap != all.end())
        throw BrokenHeap(fmt::format("it claims the memory at {:#x} twice", raw(overlap[1].begin)));
}

}  // namespace heapscape::recorder
