// Start, fork and exit. None of this is needed for a trace to be right: after SIGKILL the collector has
// every completed call. It only adds what a process knows best, such as where in the order it forked.
#pragma once

#include "recorder/probe/ring_writer.h"

namespace heapscape::probe {

// Does nothing if it interrupts the probe itself.
template <typename Work>
void inProbe(Work&& work) {
    Writer& self = writer;
    if (!enter(self)) return;
    work(self);
    leave(self);
}

// A forked child should do this at once, before it can drop the privileges or leave the namespace that it
// needs.
void attachNow();
void beforeFork();
void afterForkInParent();
// Gives the collector a moment to look at the process's memory before it is gone.
void announceExit();

}  // namespace heapscape::probe
