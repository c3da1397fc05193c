#include "allocator/common/statistics.h"

#include "allocator/common/arenas.h"

namespace heapscape::allocator {

Statistics statisticsOf(Arena& arena) {
    const ArenaUsage usage = heap::usage(arena);
    const size_t huge = arena.hugeBytes.load();
    return {
        .smallAllocated = usage.smallBytes,
        .largeAllocated = usage.largeBytes + huge,
        .active = usage.activeBytes + huge,
        .dirty = usage.dirtyBytes + arena.hugeCache.bytes(),
        .metadata = usage.metadataBytes + arena.threadRecordBytes.load(),
        .mapped = arena.mappedBytes.load(),
        .unmapped = arena.unmappedBytes.load(),
        .purged = arena.purgedBytes.load(),
        .threads = arena.threads.load(),
        .maps = arena.maps.load(),
        .unmaps = arena.unmaps.load(),
        .purges = arena.purges.load(),
        .fills = usage.fills,
        .flushes = usage.flushes,
        .lockWaits = usage.lockWaits,
    };
}

}  // namespace heapscape::allocator
