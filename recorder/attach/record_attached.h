// The two recordings that need an implant: of a process that runs already, and of a static program.
#pragma once

#include "recorder/inspect/inspection.h"
#include "recorder/launch/record.h"

namespace heapscape::recorder {

// Records the process, and with `follow` its descendants, until the duration is over, someone says stop, or
// all have ended. Then it restores their code. Throws Error. The caller must have no other threads.
void recordAttached(int64_t pid, const RecordOptions& options, const InspectOptions& inspecting);

// For RecordOptions::staticPrograms.
StaticPrograms implantedStaticPrograms();

}  // namespace heapscape::recorder
