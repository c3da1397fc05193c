#include "analysis/map/rows.h"

namespace heapscape::map {

Rows::Rows(OffsetRange wanted, size_t count, uint64_t grain) {
    const uint64_t first = wanted.begin / grain;
    const uint64_t grains = (std::max(wanted.end, wanted.begin + 1) - 1) / grain + 1 - first;
    count = std::clamp<uint64_t>(count, 1, grains);
    edges_.resize(count + 1);
    for (size_t row = 0; row <= count; ++row) {
        edges_[row] = (first + static_cast<uint64_t>(__uint128_t{grains} * row / count)) * grain;
    }
    rowsPerByte_ = static_cast<double>(count) / static_cast<double>(offsets().size());
}

}  // namespace heapscape::map
