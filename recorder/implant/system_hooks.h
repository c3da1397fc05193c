// The hooks of what is patched besides the allocator: mappings, fork, exec, exit, seccomp and the loader.
//
// None is for a call that can throw or be cancelled, since no unwinder knows the implant's frames.
#pragma once

#include "recorder/implant/briefing.h"

namespace heapscape::implant {

[[gnu::visibility("hidden")]] extern const SystemHook kSystemHooks[];

}  // namespace heapscape::implant
