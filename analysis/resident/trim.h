// What asking the allocator to give memory back would return: malloc_trim(0) on glibc, or flushing the
// thread caches and purging every arena on jemalloc and on our allocators.
#pragma once

#include "analysis/resident/heap_ranges.h"

namespace heapscape::analysis {

struct TrimForecast {
    Bytes bytes{};
    bool upperBound = false;  // the allocator's rules are unknown, or some blocks that decide it are
};

// `blocks` are the live ones, in address order.
TrimForecast forecastTrim(const HeapLayout& layout, const HeapRanges& ranges,
                          std::span<const LiveBlock> blocks, const std::vector<IdleSpan>& idle);

}  // namespace heapscape::analysis
