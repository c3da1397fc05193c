// A block too big for a chunk or zone is a span of its own. It grows by remapping, never by copying.
// Sizes here are usable sizes: multiples of the page size.
#pragma once

#include "allocator/common/heap.h"
#include "allocator/common/huge_cache.h"
#include "allocator/common/pages.h"

namespace heapscape::allocator {

// Mappings come in four sizes for each doubling, so that a freed one often fits a later request. They are
// multiples of hsslab's zones, so that neighbours merge and the kernel's limit on their number stays far
// away. The extra pages cost only address space.
constexpr size_t hugeMappingSize(size_t size) {
    const size_t quarter = size > HugeCache::kLargest ? 0 : (size_t{1} << floorLog2(size)) / 4;
    return roundUp(size, larger(quarter, 64 * kKiB));
}

// With `zero`, fresh pages are better than clearing old ones, since the program may never touch them.
FreshBlock allocateHuge(Arena& arena, size_t size, size_t alignment, bool zero);
void freeHuge(Arena& arena, void* block, size_t size);
bool resizeHugeInPlace(Arena& arena, void* block, size_t size, size_t newSize);
// To a larger size. Null leaves the block as it was.
void* moveHuge(Arena& arena, void* block, size_t size, size_t newSize, size_t alignment);

}  // namespace heapscape::allocator
