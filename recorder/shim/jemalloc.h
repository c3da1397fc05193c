// jemalloc's own interface: the mallocx family and mallctl, for any allocator that has them.
#pragma once

#include <cstddef>

#include "formats/types.h"

namespace heapscape::shim::jemalloc {

void wrapExtensions();

// Inferred from the calling thread. The exact lookup takes a global lock, and a thread's cache can hand
// out another arena's block, so this is sometimes wrong.
ArenaId arenaFor(size_t usable);

}  // namespace heapscape::shim::jemalloc
