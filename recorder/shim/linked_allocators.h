// Records allocators that a preloaded malloc cannot stand in front of, because a module has them linked in.
// Their entries are patched before any of the module's code has run; probe/patch_answer.h has the exchange.
//
// The moment comes from the C runtime: every module's _init, which runs before its constructors, calls the
// profiler's __gmon_start__ if anyone defines that. So dlopen needs no wrapper, and the loader's lock is
// held.
#pragma once

#include <optional>

#include "recorder/probe/entry_hooks.h"

namespace heapscape::shim {

[[gnu::visibility("hidden")]] extern __thread probe::EntryState entryState;

struct LinkedHost : probe::HookHost {
    [[gnu::always_inline]] static probe::EntryState* state() { return &entryState; }
    static probe::JemallocArenas askForArenas(probe::Mallctl mallctl);
};

// The linked-in allocator for which a call such as mmap is made from there, if any.
std::optional<probe::HeapNumber> linkedHeapAt(uintptr_t caller);

// None once the numbers have run out. For the holder of the loader's lock.
std::optional<probe::HeapNumber> takeHeapNumber();
// Writes a record that the collector needs even while it is paused. False if that failed.
bool introduce(const probe::ValueRecord& record, const char* text);

}  // namespace heapscape::shim
