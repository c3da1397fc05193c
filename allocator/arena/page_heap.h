// An arena's pages: cuts runs from chunks, merges them when they come back, and purges.
//
// Dirty runs are reused before clean ones, and the two are never merged, so no page is faulted in while
// a resident one would do. No two neighbours are free in the same state. A chunk that is all clean is
// unmapped. The lock is dropped for every system call: a run is Purging meanwhile, and nobody's to take.
#pragma once

#include "allocator/arena/free_runs.h"
#include "allocator/common/heap.h"
#include "allocator/common/purge_policy.h"

namespace heapscape::allocator {

class PageHeap {
public:
    struct Taken {
        Run* run = nullptr;
        bool wasClean = false;
    };

    static size_t storageBytes() { return 2 * FreeRuns::storageBytes(); }

    PageHeap(Arena& arena, char* zeroedStorage);

    // A slab for that class, or with None a large block.
    Taken take(size_t pages, size_t alignment, SizeClass sizeClass);
    void give(Run& run);
    bool resize(Run& large, size_t pages);

    void purgeExcess();
    void purgeAll();

    void addUsage(ArenaUsage& usage);
    void verify();
    Mutex& mutex() { return mutex_; }

private:
    FreeRuns& setOf(const Run& run) { return run.state == Run::State::Dirty ? dirty_ : clean_; }
    Run* takeFreeRun(size_t pages);
    Run& adoptChunk(char* start);
    void unlink(Chunk& chunk);
    void cut(Run& run, size_t pages, size_t alignment);
    Run& merge(Run& run);
    bool grow(Run& large, size_t pages);

    size_t excess();
    void purge(size_t pages);
    Run* beginPurge(size_t pages);
    void endPurge(Run& run, bool succeeded);

    Mutex mutex_;
    Arena& arena_;
    FreeRuns dirty_;
    FreeRuns clean_;
    PurgePolicy policy_;
    Chunk* chunks_ = nullptr;
    size_t activePages_ = 0;
    size_t largePages_ = 0;
};

}  // namespace heapscape::allocator
