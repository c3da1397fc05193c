#include "allocator/common/arenas.h"

#include <cstring>

#include "allocator/common/clock.h"
#include "allocator/common/heap.h"

namespace heapscape::allocator {
namespace {

constinit Mutex tableLock;
constinit Shared<unsigned> count;
Arena* table[kMaxArenas];
unsigned automaticCount;  // under tableLock

// An arena is mapped with no lock held, so `isWanted` is asked again afterwards. Threads that start together
// each make one and drop the surplus; if they went by the arenas made so far, they would crowd into those.
template <typename IsWanted>
Arena* addArena(bool automatic, const char* directory, unsigned threads, IsWanted&& isWanted) {
    Arena* arena = count.load() < kMaxArenas ? heap::makeArena() : nullptr;
    if (arena == nullptr) return nullptr;
    if (const Locked locked(tableLock); count.load() < kMaxArenas && isWanted()) {
        arena->index = count.load();
        arena->automatic = automatic;
        arena->threads.store(threads);
        strcpy(arena->directory, directory);
        table[arena->index] = arena;
        count.store(arena->index + 1);
        if (automatic) ++automaticCount;
        return arena;
    }
    heap::discardArena(*arena);
    return nullptr;
}

Arena* leastUsed() {
    Arena* best = nullptr;
    for (Arena& arena : allArenas()) {
        if (arena.automatic && (best == nullptr || arena.threads.load() < best->threads.load()))
            best = &arena;
    }
    return best;
}

bool needsAnother() {
    const Arena* arena = leastUsed();
    return arena == nullptr || (!arena->isAbandoned() && automaticCount < options.arenas);
}

// Null if there is none, or with `mayGrow` if a new one would be better.
Arena* joinExisting(bool mayGrow) {
    const Locked locked(tableLock);
    Arena* arena = mayGrow && needsAnother() ? nullptr : leastUsed();
    if (arena != nullptr) arena->threads.add(1);
    return arena;
}

}  // namespace

Arena& ArenaRange::Iterator::operator*() const {
    return *table[index];
}

ArenaRange allArenas() {
    return {count.load()};
}

Arena* arenaAt(size_t index) {
    return index < count.load() ? table[index] : nullptr;
}

Arena* joinAutomaticArena() {
    if (Arena* arena = joinExisting(true)) return arena;
    if (Arena* arena = addArena(true, options.fileDirectory, 1, needsAnother)) return arena;
    return joinExisting(false);
}

Arena* createArena(const char* directory) {
    return addArena(false, directory, 0, [] { return true; });
}

Arena* requireArena(size_t index) {
    const auto isMissing = [&] { return index >= count.load() && index < options.arenas; };
    while (isMissing()) {
        if (addArena(true, options.fileDirectory, 0, isMissing) == nullptr) break;
    }
    return arenaAt(index);
}

void joinArena(Arena& arena) {
    const Locked locked(tableLock);
    arena.threads.add(1);
}

void leaveArena(Arena& arena) {
    {
        const Locked locked(tableLock);
        if (arena.threads.subtract(1) != 0) return;
    }
    if (!arena.automatic) return;
    // Where threads come and go all the time, the next one will want the pages.
    const uint64_t now = nowMs();
    if (now >= arena.sparedUntilMs.exchange(now + options.purgeDelayMs) && options.purgeRatio != 0)
        purgeArena(arena);
}

void decayArena(Arena& arena) {
    if (arena.isAbandoned() && nowMs() >= arena.sparedUntilMs.load() && options.purgeRatio != 0)
        return purgeArena(arena);
    heap::decay(arena);
    arena.hugeCache.releaseExcess(arena);
}

void purgeArena(Arena& arena) {
    heap::purge(arena);
    arena.hugeCache.releaseAll(arena);
}

void forEachArenaLock(MutexVisitor visit) {
    visit(tableLock);
    for (Arena& arena : allArenas()) {
        heap::forEachLock(arena, visit);
        visit(arena.hugeCache.mutex());
    }
}

}  // namespace heapscape::allocator
