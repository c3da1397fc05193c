// hsslab's thread cache, after Bonwick and Adams: two magazines for each size class.
//
// The two lie end to end and form the thread's stack, so changing from one to the other costs nothing.
// Only when both are empty, or both full, is one traded with the depot; after that at least a
// magazine's worth of calls of either kind is served without a lock.
#include "allocator/common/thread.h"
#include "allocator/slab/slab_arena.h"

namespace heapscape::allocator {
namespace {

size_t takeFromAbandoned(SizeClass sizeClass, void** end, size_t count) {
    for (Arena& other : allArenas()) {
        ZoneClass& zones = SlabArena::from(other)[sizeClass];
        if (!other.isAbandoned() || !zones.hasRoom()) continue;
        if (const size_t taken = zones.take(end, count, nullptr)) return taken;
    }
    return 0;
}

}  // namespace

namespace heap {

size_t cacheStorageBytes() {
    size_t slots = 0;
    for (size_t index = 1; index < sizeClasses.end(); ++index) slots += 2 * magazineRounds(classAt(index));
    return slots * sizeof(void*);
}

void openCache(Thread& thread, void* storage) {
    auto** slots = static_cast<void**>(storage);
    for (size_t index = 1; index < sizeClasses.end(); ++index) {
        void** limit = slots + 2 * magazineRounds(classAt(index));
        thread.stacks[index] = {slots, slots, slots, limit};
        slots = limit;
    }
}

void flushCache(Thread& thread) {
    for (size_t index = 1; index < sizeClasses.end(); ++index) {
        BlockStack& stack = thread.stacks[index];
        SlabArena::giveBlocks(classAt(index), stack.bottom, stack.size());
        stack.top = stack.bottom;
    }
}

void refill(Thread& thread, SizeClass sizeClass) {
    SlabArena& arena = SlabArena::from(*thread.arena);
    BlockStack& stack = thread.stacks[indexOf(sizeClass)];
    const size_t rounds = stack.capacity() / 2;
    void** end = stack.bottom + rounds;
    size_t taken = arena[sizeClass].withdraw(stack.bottom) ? rounds : 0;
    if (taken == 0 && arena.automatic && !arena[sizeClass].hasRoom())
        taken = takeFromAbandoned(sizeClass, end, rounds);
    if (taken == 0) taken = arena.takeBlocks(sizeClass, end, rounds);
    if (taken < rounds) memmove(stack.bottom, end - taken, taken * sizeof(void*));
    stack.top = stack.bottom + taken;
}

void makeRoom(Thread& thread, SizeClass sizeClass) {
    BlockStack& stack = thread.stacks[indexOf(sizeClass)];
    const size_t rounds = stack.capacity() / 2;
    // To the depot of the arena that the blocks seem to be from, where a producer will look for them.
    SlabArena& arena = SlabArena::owning(stack.bottom[0]);
    if (arena.threads.load() == 0 || !arena[sizeClass].deposit(stack.bottom))
        SlabArena::giveBlocks(sizeClass, stack.bottom, rounds);
    memcpy(stack.bottom, stack.bottom + rounds, rounds * sizeof(void*));
    stack.top = stack.bottom + rounds;
}

}  // namespace heap
}  // namespace heapscape::allocator
