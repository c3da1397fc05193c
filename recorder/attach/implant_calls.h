// The system calls that an implant makes, on any thread of its process. A seccomp filter may punish one with
// death, so every thread's filters must be known to allow them all.
#pragma once

#include "recorder/system/stopped_process.h"

namespace heapscape::recorder {

// `code` is where the implant is, or will be. Both throw Refusal.
void requireImplantCalls(const StoppedProcess& process, Address code);
// Those of Order::Retire alone.
void requireRetiringCalls(const StoppedProcess& process, Address code);

}  // namespace heapscape::recorder
