// Gets the threads of a stopped process out of the way of patches.
#pragma once

#include "recorder/attach/patch_area.h"
#include "recorder/attach/patch_targets.h"
#include "recorder/system/stopped_process.h"

namespace heapscape::recorder {

// A call that is under way will not be recorded, and a heap in mid-change may not be walked. So threads in
// the allocator's code run on until they are out of it, for a few milliseconds at most. Returns how many are
// still in it. Throws as StoppedProcess::advance() does.
size_t letThreadsLeave(StoppedProcess& process, const PatchTargets& targets);

// Sends each thread that stands among the bytes to be replaced to their copy in the trampoline, and likewise
// each signal handler that would return there. That is right both before and after the patches are written.
void moveThreadsOff(StoppedProcess& process, const PatchPlan& plan);

}  // namespace heapscape::recorder
