// The implant is the probe as it is copied into a process that nothing was preloaded into: the same sources,
// linked without libc. It takes no lock of the program's, needs no file, and is never unmapped.
//
// This is all that passes between it and attach/implanting.cpp, which writes the Briefing and then has a
// stopped thread carry out one Order after another. From then on it talks to the collector as any probe does.
#pragma once

#include "recorder/probe/patched_entries.h"
#include "recorder/probe/protocol.h"

namespace heapscape::implant {

// The first of each is the same in every release, which may find an older one's implant in a process.
enum class Order : uint64_t {
    Retire,   // stop, and give back the shared memory
    Prepare,  // take in the briefing
    Connect,  // say Hello now, and not at the first call
    Begin,    // the entries are about to be patched
};
enum class Answer : uint64_t {
    Done,
    InUse,  // a collector that lives is recording it
    Busy,   // it has stopped, but a thread is still in the middle of its work
    Failed,
};

// For all its thread-local variables together.
constexpr size_t kThreadLocalBytes = 448;
constexpr size_t kMostGlibcHeaps = 4096;

struct Briefing {
    probe::Settings settings;
    AddressRange implant;
    uintptr_t heap;  // a probe::PatchedHeap
    // The stream begins with the blocks that are live now, and a sample of regions must report their release.
    bool hasEarlierBlocks;

    // What libc and the loader would tell. An address is 0 if the process has no such thing.
    uint64_t auxiliaryVector[64];  // by type
    uintptr_t initialStack;
    uintptr_t programBias;
    uintptr_t loaderState;  // its r_debug
    uintptr_t breakPlace;   // glibc's __curbrk
    bool glibcAlignsHeaps;

    char implantPath[512];  // where the collector has the file
    probe::Description description;
};

// The heaps that glibc's thread arenas have at Order::Begin. Their arenas are numbered in this order.
struct GlibcHeaps {
    uint64_t count;
    uintptr_t bases[kMostGlibcHeaps];
};

// A function of libc or the loader that is patched too, and its hook.
struct SystemHook {
    char name[24];
    probe::HookFunction hook;
};

// The file's entry point is the address of this.
struct Directory {
    long (*obey)(Order order);  // for Injection::run()
    Answer* answer;
    Briefing* briefing;
    GlibcHeaps* glibcHeaps;
    probe::HookFunction allocatorHooks[probe::kHookCount];
    probe::HookFunction throwingHook;
    const SystemHook* systemHooks;  // up to one without a name
};

[[gnu::visibility("hidden")]] extern Briefing briefing;

}  // namespace heapscape::implant
