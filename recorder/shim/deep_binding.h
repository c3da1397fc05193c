// A library that is opened with RTLD_DEEPBIND looks in its own dependencies first, and so finds libc's malloc
// and mmap in spite of any preloaded one. So libc's symbols themselves are pointed at wrappers.
//
// Where the program runs on another malloc, such a library still gets glibc's, which is then a second heap.
#pragma once

namespace heapscape::shim {

// For the holder of the loader's lock. Only the first call does anything.
void catchDeepBindings();

}  // namespace heapscape::shim
