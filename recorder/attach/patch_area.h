// Plans all that must be written into a process to record one allocator: a patch for each entry, and one
// *area* that holds their detours, their trampolines and what the hooks know (probe/patched_entries.h).
//
// Map the area readable and executable, anywhere within kJumpReach of the whole module, fill it, and only
// then write the patches. It must stay mapped when they are taken back, since a thread may still be in it.
#pragma once

#include "recorder/attach/entry_points.h"
#include "recorder/probe/patched_entries.h"

namespace heapscape::recorder {

struct PatchSite {
    uint64_t bias;  // of the module
    Address area;
    probe::HookAddresses hooks;
    probe::HeapNumber heap{};
    Bytes pageSize;
};

struct PatchPlan {
    Code area;  // begins with the probe::PatchedHeap
    std::vector<EntryPatch> patches;

    // See EntryPatch::resumeAt().
    Address resumeAt(Address pc) const;
};

// No plan for this allocator has a larger area.
Bytes areaBytesFor(const ModuleAllocator& allocator);
// Throws CannotPatch, with a clause that names the function: it is all of the entries or none.
PatchPlan planPatches(const ModuleAllocator& allocator, const PatchSite& site);

}  // namespace heapscape::recorder
