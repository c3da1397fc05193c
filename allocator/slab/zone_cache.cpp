#include "allocator/slab/zone_cache.h"

#include "allocator/common/arenas.h"

namespace heapscape::allocator {
namespace {

void release(Arena& arena, char* zone) {
    releaseSpan(arena, zone, geometry.spanSize());
}

}  // namespace

char* ZoneCache::pop() {
    const Locked locked(mutex_);
    return count_ > 0 ? entries_[--count_].zone : nullptr;
}

char* ZoneCache::take(Arena& arena) {
    size_t batch = 1;
    {
        const Locked locked(mutex_);
        if (count_ > 0) return entries_[--count_].zone;
        batch = larger(1, smaller(nextBatch_, options.zoneCache + 1));
        nextBatch_ -= smaller(nextBatch_, 2);
    }
    const size_t size = geometry.spanSize();
    char* first = mapPages(arena, batch * size);
    if (first == nullptr) return nullptr;
    for (size_t i = 0; i < batch; ++i) setSpan(first + i * size, {Span::Kind::Divided, arena.index, size});
    while (--batch > 0) keepOrRelease(arena, {first + batch * size, false});
    return first;
}

void ZoneCache::give(Arena& arena, char* zone) {
    keepOrRelease(arena, {zone, true});
}

void ZoneCache::keepOrRelease(Arena& arena, Entry entry) {
    {
        const Locked locked(mutex_);
        if (count_ < options.zoneCache) {
            entries_[count_++] = entry;
            return;
        }
    }
    release(arena, entry.zone);
}

void ZoneCache::releaseAll(Arena& arena) {
    while (char* zone = pop()) release(arena, zone);
}

void ZoneCache::addUsage(ArenaUsage& usage) {
    const Locked locked(mutex_);
    for (size_t i = 0; i < count_; ++i) usage.dirtyBytes += entries_[i].used ? geometry.spanSize() : 0;
    usage.lockWaits += mutex_.waits();
}

}  // namespace heapscape::allocator
