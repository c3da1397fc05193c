// The mappings of freed huge blocks, kept to spare the page faults of new ones.
//
// It keeps nothing until it has seen a size given back to the kernel and soon asked for again. From then
// on the purge policy says how much, and the oldest mapping leaves first.
#pragma once

#include "allocator/common/mutex.h"
#include "allocator/common/purge_policy.h"

namespace heapscape::allocator {

struct Arena;

class HugeCache {
public:
    static constexpr size_t kLargest = 64 * kMiB;

    HugeCache();

    char* take(size_t size);  // a mapping of just that size, or null
    void give(Arena& arena, char* start, size_t size);
    void releaseExcess(Arena& arena);
    void releaseAll(Arena& arena);

    size_t bytes() const { return bytes_.load(); }
    Mutex& mutex() { return mutex_; }

private:
    struct Mapping {
        char* start = nullptr;
        size_t size = 0;
    };
    static constexpr size_t kCapacity = 64;

    Mapping remove(size_t position);
    Mapping evict();
    bool releaseOldest(Arena& arena, bool evenIfAllowed);

    Mutex mutex_;
    PurgePolicy policy_;
    Shared<size_t> bytes_;
    uint64_t evictedSizes_ = 0;  // a bit for each
    size_t count_ = 0;
    Mapping mappings_[kCapacity];  // oldest first
};

}  // namespace heapscape::allocator
