// Follows the program's threads: where each one's stack lies, when libc takes that back, and whether a thread
// ended by itself or died with its process.
//
// A thread starts in the program's own function, as it would without us, and nothing reads libc's descriptor
// of it, which a detached thread may free at any moment. collector/own_mappings.h puts the records together.
#pragma once

#include "recorder/probe/protocol.h"

namespace heapscape::probe {

// Sees to it that the ring's `life` is marked once the calling thread has gone.
void holdForLife(Ring& ring);
// Has the calling thread write a ThreadEnding record when it returns or calls pthread_exit. The kernel marks
// a ring's mutex in just the same way for a thread that is killed, so nothing else tells the two apart.
void watchForThreadEnd();

}  // namespace heapscape::probe
