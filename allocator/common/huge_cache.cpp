#include "allocator/common/huge_cache.h"

#include <cstring>

#include "allocator/common/arenas.h"
#include "allocator/common/clock.h"
#include "allocator/common/spans.h"

namespace heapscape::allocator {
namespace {

// A mapping fits only its own size, so a mix of sizes needs many more than are ever in use at once.
constexpr size_t kHeadroomPercent = 200;

// Mapping sizes differ in their top three bits.
uint64_t bitFor(size_t size) {
    return uint64_t{1} << ((4 * floorLog2(size) + (size >> (floorLog2(size) - 2))) % 64);
}

size_t pagesIn(size_t bytes) {
    return bytes >> geometry.pageShift;
}

}  // namespace

// The ratio is so high that only what the policy learns counts.
HugeCache::HugeCache() : policy_({SIZE_MAX, options.purgeDelayMs, kHeadroomPercent}) {}

HugeCache::Mapping HugeCache::remove(size_t position) {
    const Mapping mapping = mappings_[position];
    memmove(&mappings_[position], &mappings_[position + 1], (--count_ - position) * sizeof(Mapping));
    bytes_.subtract(mapping.size);
    return mapping;
}

HugeCache::Mapping HugeCache::evict() {
    const Mapping oldest = remove(0);
    evictedSizes_ |= bitFor(oldest.size);
    policy_.purged(pagesIn(oldest.size), nowMs());
    return oldest;
}

char* HugeCache::take(size_t size) {
    if (size > kLargest) return nullptr;
    const Locked locked(mutex_);
    for (size_t position = count_; position-- > 0;) {
        if (mappings_[position].size != size) continue;
        char* start = remove(position).start;
        policy_.observe({0, pagesIn(bytes()), 0}, nowMs());
        return start;
    }
    if ((evictedSizes_ & bitFor(size)) != 0) policy_.tookCleanPages(pagesIn(size), nowMs());
    evictedSizes_ &= ~bitFor(size);
    return nullptr;
}

void HugeCache::give(Arena& arena, char* start, size_t size) {
    if (size > kLargest || arena.isFileBacked()) return releaseSpan(arena, start, size);
    setSpan(start, {Span::Kind::Unused, arena.index, size});
    Mapping displaced;
    {
        const Locked locked(mutex_);
        if (count_ == kCapacity) displaced = evict();
        policy_.observe({pagesIn(arena.hugeBytes.load() + size), pagesIn(bytes()), 0}, nowMs());
        mappings_[count_++] = {start, size};
        bytes_.add(size);
    }
    if (displaced.start != nullptr) releaseSpan(arena, displaced.start, displaced.size);
    releaseExcess(arena);
}

bool HugeCache::releaseOldest(Arena& arena, bool evenIfAllowed) {
    Mapping oldest;
    {
        const Locked locked(mutex_);
        if (evenIfAllowed) policy_.forget();
        if (policy_.excess({pagesIn(arena.hugeBytes.load()), pagesIn(bytes()), 0}, nowMs()) == 0)
            return false;
        oldest = evict();
    }
    releaseSpan(arena, oldest.start, oldest.size);
    return true;
}

void HugeCache::releaseExcess(Arena& arena) {
    while (releaseOldest(arena, false)) {
    }
}

void HugeCache::releaseAll(Arena& arena) {
    while (releaseOldest(arena, true)) {
    }
}

}  // namespace heapscape::allocator
