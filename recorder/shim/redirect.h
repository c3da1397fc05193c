// Wraps a function without exporting its name. Programs test for `mallctl` and `mallocx` to learn whether
// they run on jemalloc, so a shim that exported them would change what they do on every other allocator.
#pragma once

#include "recorder/probe/loader.h"

namespace heapscape::shim {

// Points other objects' bindings of `name`, present and future, at `wrapper`. Returns the function that
// `object` defines under that name, or null if it defines none. Only for start-up.
void* redirect(const link_map* object, const char* name, void* wrapper);

}  // namespace heapscape::shim
