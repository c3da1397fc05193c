// hsslab's arena, after DragonFly's nmalloc: size classes over a cache of zones. A block too big for
// a zone is a mapping of its own, so there are no large blocks between the small and the huge.
#pragma once

#include "allocator/common/arenas.h"
#include "allocator/slab/zone_cache.h"
#include "allocator/slab/zone_class.h"

namespace heapscape::allocator {

struct SlabArena : Arena {
    static SlabArena& from(Arena& arena) { return static_cast<SlabArena&>(arena); }
    static SlabArena& owning(const void* block) { return from(*Zone::of(block).arena); }

    ZoneClass& operator[](SizeClass sizeClass) { return classes[indexOf(sizeClass)]; }

    // As Zone::take. Gives fewer than asked rather than start a zone, and none only if memory is out.
    size_t takeBlocks(SizeClass sizeClass, void** end, size_t count);
    // Each to its own zone. Overwrites the array.
    static void giveBlocks(SizeClass sizeClass, void** blocks, size_t count);

    ZoneCache zones;
    ZoneClass classes[kMaxClasses];
};

}  // namespace heapscape::allocator
