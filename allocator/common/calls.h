// The steps that entry points share, each reporting the program's call once. They are always inlined,
// so that HS_SITE() sees the frame of the exported function.
#pragma once

#include "allocator/common/blocks.h"
#include "allocator/common/observer.h"

namespace heapscape::allocator {

HS_INLINE void* reported(Call call, void* block, size_t size, size_t alignment = 0) {
    observer::allocated(call, block, size, alignment, HS_SITE());
    return block;
}

HS_INLINE void reportAndRelease(Call call, void* block) {
    observer::releasing(call, block);
    releaseFast(block);
}

// A product that overflows becomes a size that is sure to fail.
HS_INLINE size_t saturatingProduct(size_t count, size_t size) {
    size_t product = 0;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

HS_INLINE void* allocateAlignedFast(size_t size, size_t alignment) {
    if (alignment <= geometry.pageSize() && size <= kSmallLimit) {
        void* block = nullptr;
        if (fastStacks[indexOf(sizeClasses.aligned(size, alignment))].pop(block)) return block;
    }
    return allocate(size, {.alignment = alignment});
}

}  // namespace heapscape::allocator
