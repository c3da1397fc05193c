// The time that the allocator sees. The player's own clock_gettime, gettimeofday and
// pthread_cond_timedwait stand in front of the C library's. Where the clock is simulated they give the
// recorded time, so an allocator decays as it would have, and nobody waits.
//
// That time stands still during a batch. A timed wait by a thread of the allocator's becomes an alarm, and
// the clock stops at each alarm until the driver has seen that thread go back to sleep.
#pragma once

#include "recorder/replay/protocol.h"

namespace heapscape::replay::simulated_clock {

// Before the allocator starts.
void start(Stage& stage);
// Moves Stage::clock to the next alarm or to Stage::clockTarget, and wakes the threads that are due.
void advance();

}  // namespace heapscape::replay::simulated_clock
