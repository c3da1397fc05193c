// Start-up, fork and exit. The first call can come before any constructor and the last after every
// destructor, so all state is constant-initialised, start-up is lazy, and nothing is ever torn down.
#pragma once

namespace heapscape::allocator {

void ensureStarted();

}  // namespace heapscape::allocator
