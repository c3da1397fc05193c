// Stands between the size classes and the kernel. It keeps up to 64 empty zones for reuse, and since a
// young program soon needs a zone for each of many classes, its first requests map 8, 6, 4 and 2 at once.
// The option zone_cache:0 switches both off.
#pragma once

#include "allocator/slab/zone.h"

namespace heapscape::allocator {

class ZoneCache {
public:
    char* take(Arena& arena);  // null if memory is out
    void give(Arena& arena, char* zone);
    void releaseAll(Arena& arena);

    void addUsage(ArenaUsage& usage);
    Mutex& mutex() { return mutex_; }

private:
    struct Entry {
        char* zone;
        bool used;
    };

    char* pop();
    void keepOrRelease(Arena& arena, Entry entry);

    Mutex mutex_;
    size_t count_ = 0;
    size_t nextBatch_ = 8;
    Entry entries_[64] = {};
};

}  // namespace heapscape::allocator
