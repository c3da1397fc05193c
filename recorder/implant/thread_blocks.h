// Thread-local variables without a loader. The compiler finds each through __tls_get_addr(), which is ours,
// so the probe's sources need not know that they were copied in. All such variables must start as zeros.
//
// A thread is known by its thread pointer together with the id that libc keeps beside that. The id tells it
// from an earlier thread on the same stack, and is cleared when it ends, which is how its ring comes free.
#pragma once

namespace heapscape::implant {

// Whether any thread is in the middle of the probe's work. The answer holds only while the others are
// stopped.
bool anyThreadHasEntered();
// Frees what a few threads that have ended leave behind. The caller must have entered the probe.
void sweepThreads(unsigned most);

}  // namespace heapscape::implant
