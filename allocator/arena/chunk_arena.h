// hsmalloc's arena, after jemalloc's design of 2011: a page heap, and a bin for each size class.
#pragma once

#include "allocator/arena/bin.h"
#include "allocator/arena/page_heap.h"
#include "allocator/common/arenas.h"

namespace heapscape::allocator {

struct ChunkArena : Arena {
    static ChunkArena& from(Arena& arena) { return static_cast<ChunkArena&>(arena); }
    static ChunkArena& owning(const void* block) { return from(*Chunk::of(block).arena); }

    explicit ChunkArena(char* zeroedStorage) : pages(*this, zeroedStorage) {}

    // As Bin::take. Gives fewer than asked rather than start a slab, and none only if memory is out.
    size_t takeBlocks(SizeClass sizeClass, void** end, size_t count, Bin::Purpose purpose);
    // Each to its own arena. Overwrites the array.
    static void giveBlocks(SizeClass sizeClass, void** blocks, size_t count, Bin::Purpose purpose);

    alignas(kCacheLine) PageHeap pages;
    Bin bins[kMaxClasses];
};

}  // namespace heapscape::allocator
