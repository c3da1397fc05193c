// Follows a call from C back into the goroutine that made it. Go runs C code on the thread's own stack, and
// leaves two words beside the return address there: the goroutine, and how deep in its stack it stands.
// That stack does not move until the call returns, and its frames are linked by frame pointers.
#pragma once

#include <span>

#include "recorder/probe/records.h"

namespace heapscape::probe {

// How far beyond the return address the two words can lie.
constexpr size_t kGoSwitchWords = 8;

// Looks through `words`, of the thread's stack, for the innermost such call. Fills `pcs` innermost first.
RuntimeFrames takeGoFrames(AddressRange goModule, std::span<const uintptr_t> words, uint64_t* pcs);

}  // namespace heapscape::probe
