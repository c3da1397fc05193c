// objectAt() for glibc before 2.35, which has no _dl_find_object.
//
// The loader's list cannot be walked for each question: dlclose frees its entries, and the lock against that
// is one that malloc must never wait for. So a copy of the list answers, for as long as two counters in the
// loader's static memory show that nothing has been loaded or unloaded. Only the first question after a
// change walks the list, and it waits for a dlclose to finish first.
#pragma once

#include <cstdint>

struct link_map;

namespace heapscape::probe {

// Call it once in a constructor, while looking up symbols is safe.
const link_map* objectInTable(uintptr_t address);

}  // namespace heapscape::probe
