#include "analysis/index/zoom_format.h"

#include "formats/error.h"

namespace heapscape::map {

size_t ZoomSummary::batchAt(EventNumber event) const {
    return static_cast<size_t>(std::upper_bound(batches.begin() + 1, batches.end(), event) -
                               batches.begin()) -
           1;
}

std::string tilePart(size_t level, size_t tile) {
    return "map/level" + std::to_string(level) + "/" + std::to_string(tile);
}

void throwDamagedIndex() {
    throw Damage("the trace's index", "its zoom levels are damaged",
                 "delete the index, and it is made again");
}

}  // namespace heapscape::map
