// A stream of sampled stacks can have some that were not sampled: the kinds of the blocks from before an
// attach. Each stands for its own block alone, and says so by a thinning that no recorder reaches.
#pragma once

#include "formats/event.h"

namespace heapscape {

constexpr uint8_t kCertainStack = kMostStackThinning;

}  // namespace heapscape
