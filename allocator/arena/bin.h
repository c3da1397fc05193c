// The slabs of one size class in one arena, under a lock of their own.
//
// Blocks come from the lowest slab with room, lowest first, so that the higher slabs drain. A full slab
// is in no list, and an empty one goes back to the page heap at once.
#pragma once

#include "allocator/arena/address_heap.h"
#include "allocator/arena/chunk.h"
#include "allocator/common/heap.h"

namespace heapscape::allocator {

void chooseSlabShapes();

class alignas(kCacheLine) Bin {
public:
    enum class Purpose : bool { Program, Cache };

    // Without the lock, and so only a hint.
    bool hasRoom() const { return freeBlocks_.load() != 0; }

    // Stores up to `count` blocks downwards from `end`, the lowest block first, and gives their number.
    // `fresh` is a new slab to add first, or null.
    size_t take(SizeClass sizeClass, void** end, size_t count, Run* fresh, Purpose purpose);

    struct Returned {
        size_t others;  // blocks of other arenas, moved to the front of the array
        Run* emptied;   // slabs for the page heap, linked by `next`
    };
    Returned give(const Arena& arena, SizeClass sizeClass, void** blocks, size_t count, Purpose purpose);

    bool isFree(const void* block, SizeClass sizeClass);
    ClassUsage usage(SizeClass sizeClass);
    void addUsage(SizeClass sizeClass, ArenaUsage& usage);
    void verify(SizeClass sizeClass);
    Mutex& mutex() { return mutex_; }

private:
    void add(Run& slab, SizeClass sizeClass);

    Mutex mutex_;
    AddressHeap<Run> withRoom_;
    Shared<size_t> freeBlocks_;
    size_t slabs_ = 0;
    uint64_t fills_ = 0;
    uint64_t flushes_ = 0;
};

}  // namespace heapscape::allocator
