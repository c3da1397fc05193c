// hsmalloc's thread cache: fills and flushes the thread's stacks in batches.
//
// A stack has a hard limit. Its batches start small and double while it keeps running dry. Time is
// counted in misses, which leaves the fast paths nothing to count: every so many, the collector visits
// one class, returns most of what lay unused since its last visit, and halves that class's batch.
#include "allocator/arena/chunk_arena.h"
#include "allocator/common/thread.h"

namespace heapscape::allocator {
namespace {

constexpr unsigned kMissesPerCollection = 16;

struct Cache {
    unsigned misses;
    unsigned nextClass;
    uint16_t batch[kMaxClasses];
};

Cache& cacheOf(Thread& thread) {
    return *static_cast<Cache*>(thread.cache);
}

void flushOldest(BlockStack& stack, SizeClass sizeClass, size_t count) {
    if (count == 0) return;
    ChunkArena::giveBlocks(sizeClass, stack.bottom, count, Bin::Purpose::Cache);
    memmove(stack.bottom, stack.bottom + count, (stack.size() - count) * sizeof(void*));
    stack.top -= count;
    stack.lowWater -= smaller(count, static_cast<size_t>(stack.lowWater - stack.bottom));
}

void collectOneClass(Thread& thread) {
    Cache& cache = cacheOf(thread);
    if (++cache.nextClass == sizeClasses.end()) cache.nextClass = 1;
    BlockStack& stack = thread.stacks[cache.nextClass];
    if (const auto unused = static_cast<size_t>(stack.lowWater - stack.bottom)) {
        flushOldest(stack, classAt(cache.nextClass), unused - unused / 4);
        cache.batch[cache.nextClass] /= 2;
    }
    stack.lowWater = stack.top;
}

void countMiss(Thread& thread) {
    if (++cacheOf(thread).misses % kMissesPerCollection == 0) collectOneClass(thread);
}

}  // namespace

namespace heap {

size_t cacheStorageBytes() {
    size_t slots = 0;
    for (size_t index = 1; index < sizeClasses.end(); ++index)
        slots += sizeClasses.cacheCapacity(classAt(index));
    return roundUp(sizeof(Cache), kCacheLine) + slots * sizeof(void*);
}

void openCache(Thread& thread, void* storage) {
    thread.cache = storage;
    auto** slots = reinterpret_cast<void**>(static_cast<char*>(storage) + roundUp(sizeof(Cache), kCacheLine));
    for (size_t index = 1; index < sizeClasses.end(); ++index) {
        void** limit = slots + sizeClasses.cacheCapacity(classAt(index));
        thread.stacks[index] = {slots, slots, slots, limit};
        slots = limit;
    }
}

void flushCache(Thread& thread) {
    for (size_t index = 1; index < sizeClasses.end(); ++index)
        flushOldest(thread.stacks[index], classAt(index), thread.stacks[index].size());
    cacheOf(thread) = {};
}

void refill(Thread& thread, SizeClass sizeClass) {
    countMiss(thread);
    BlockStack& stack = thread.stacks[indexOf(sizeClass)];
    uint16_t& batch = cacheOf(thread).batch[indexOf(sizeClass)];
    batch = static_cast<uint16_t>(smaller(larger(2 * size_t{batch}, 2), stack.capacity() / 2));
    void** end = stack.bottom + batch;
    const size_t taken =
        ChunkArena::from(*thread.arena).takeBlocks(sizeClass, end, batch, Bin::Purpose::Cache);
    if (taken < batch) memmove(stack.bottom, end - taken, taken * sizeof(void*));
    stack.top = stack.bottom + taken;
}

void makeRoom(Thread& thread, SizeClass sizeClass) {
    BlockStack& stack = thread.stacks[indexOf(sizeClass)];
    flushOldest(stack, sizeClass, stack.capacity() / 2);
    countMiss(thread);
}

}  // namespace heap
}  // namespace heapscape::allocator
