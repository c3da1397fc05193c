// Which threads use each arena, by name.
#pragma once

#include "analysis/heap/heap.h"

namespace heapscape::analysis {

// Those that made an arena's live blocks, or if it has none, those for which it took memory from the kernel.
// Each is like "worker ×4, main", the commonest name first, and safe for a terminal.
std::map<GroupId, std::string> threadsOfArenas(const Heap& heap, const Census& census);

}  // namespace heapscape::analysis
