// Allocating, freeing and resizing blocks of any size: the fast paths, and the general ones behind them.
// Nothing here reports a call to the observer; calls.h does that.
#pragma once

#include "allocator/common/spans.h"
#include "allocator/common/thread.h"

namespace heapscape::allocator {

struct Wishes {
    size_t alignment = 0;    // a power of two, or 0 for the usual
    Arena* arena = nullptr;  // null for the thread's
    bool zero = false;
    bool bypassCache = false;
};

// These give null and set errno to ENOMEM on failure, and die if given a block that is not live.
void* allocate(size_t size, const Wishes& wishes);
void* allocate(size_t size);
void release(void* block, bool bypassCache = false);  // null is allowed
void* reallocate(void* block, size_t size, const Wishes& wishes);

// To `most` bytes or else to `least`, without moving. Gives the usable size, changed or not.
size_t resizeInPlace(void* block, size_t least, size_t most, bool zero);
size_t usableSize(const void* block);
Arena& arenaOfBlock(const void* block);
// The usable size that a request would get, or 0 if it cannot be met.
size_t roundedSize(size_t size, size_t alignment);

HS_INLINE bool tryAllocateFast(size_t size, void*& block) {
    return size <= kSmallLimit && fastStacks[indexOf(sizeClasses.of(size))].pop(block);
}

HS_INLINE void* allocateFast(size_t size) {
    void* block = nullptr;
    if (tryAllocateFast(size, block)) [[likely]]
        return block;
    return allocate(size);
}

HS_INLINE void* allocateZeroedFast(size_t size) {
    void* block = nullptr;
    if (tryAllocateFast(size, block)) [[likely]]
        return memset(block, 0, size);
    return allocate(size, {.zero = true});
}

HS_INLINE void releaseFast(void* block) {
    if (isInKnownSpan(block)) [[likely]] {
        BlockStack& stack = fastStacks[indexOf(classOfBlock(block))];
        if (!stack.isFull() && !looksFreed(block)) [[likely]]
            return stack.push(block);
    }
    release(block);
}

HS_INLINE void* reallocateFast(void* block, size_t size) {
    if (isInKnownSpan(block)) [[likely]] {
        const SizeClass from = classOfBlock(block);
        const SizeClass to = sizeClasses.of(size);
        BlockStack& stack = fastStacks[indexOf(from)];
        if (!stack.isFull() && !looksFreed(block)) [[likely]] {
            if (from == to) return block;
            if (void* moved = nullptr; fastStacks[indexOf(to)].pop(moved)) {
                memcpy(moved, block, smaller(size, sizeClasses.size(from)));
                stack.push(block);
                return moved;
            }
        }
    }
    return reallocate(block, size, {});
}

}  // namespace heapscape::allocator
