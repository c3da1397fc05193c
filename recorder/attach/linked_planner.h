// Plans the patches that a preloaded probe asks for; see collector/linked_heaps.h.
#pragma once

#include "recorder/collector/patch_planner.h"

namespace heapscape::recorder {

// For one recording, in which it reads each module once.
PatchPlanner linkedInPlanner();

}  // namespace heapscape::recorder
