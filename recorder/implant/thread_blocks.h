// Thread-local variables without a loader. The compiler finds each through __tls_get_addr(), which is ours,
// so the probe's sources need not know that they were copied in. All such variables must start as zeros.
//
// A thread is known by its thread pointer together with the id that libc keeps beside that. The id tells it
// from an earlier thread on the same stack, and is cleared when it ends, which is how its ring comes free.
#pragma once

#include "recorder/probe/entry_hooks.h"

namespace heapscape::implant {

constexpr unsigned kEntryBits = 14;
constexpr size_t kEntries = size_t{1} << kEntryBits;
constexpr size_t kNeighbours = 64;  // entries among which a thread's is found

struct Block;  // begins with a thread's variables

struct Entry {
    std::atomic<uint64_t> key;
    Block* block;
};

#pragma GCC visibility push(hidden)
extern Entry entries[kEntries + kNeighbours];
// Where libc keeps the id. If that is unknown, a thread's ring passes to the next one on its stack.
extern intptr_t idOffset;
// In a Block. They are set before a thread first finds its entry.
extern size_t writerOffset;
extern size_t entryStateOffset;
extern __thread probe::EntryState entryState;
#pragma GCC visibility pop

inline uint32_t idAt(uintptr_t threadPointer) {
    return *reinterpret_cast<const uint32_t*>(threadPointer + static_cast<uintptr_t>(idOffset));
}

inline uint64_t keyOf(uintptr_t threadPointer, uint32_t id) {
    return threadPointer << 16 ^ id;
}

inline Entry* firstEntryOf(uintptr_t threadPointer) {
    return &entries[threadPointer * 0x9e3779b97f4a7c15 >> (64 - kEntryBits)];
}

// Null unless the thread has the first entry that it may have.
[[gnu::always_inline]] inline char* variablesAtFirstTry() {
    const uintptr_t own = machine::threadIdentity();
    const Entry& entry = *firstEntryOf(own);
    if (entry.key.load(std::memory_order_relaxed) != keyOf(own, idAt(own))) [[unlikely]]
        return nullptr;
    if (entry.block == nullptr) __builtin_unreachable();
    return reinterpret_cast<char*>(entry.block);
}

// For the hooks, which could not keep their arguments in registers across a call of __tls_get_addr().
[[gnu::cold]] probe::EntryState* findEntryState();
[[gnu::always_inline]] inline probe::EntryState* ownEntryState() {
    char* const variables = variablesAtFirstTry();
    return variables != nullptr ? reinterpret_cast<probe::EntryState*>(variables + entryStateOffset)
                                : findEntryState();
}
[[gnu::always_inline]] inline probe::Writer& writerBeside(probe::EntryState& state) {
    return *reinterpret_cast<probe::Writer*>(reinterpret_cast<char*>(&state) - entryStateOffset +
                                             writerOffset);
}

// Whether any thread is in the middle of the probe's work. The answer holds only while the others are
// stopped.
bool anyThreadHasEntered();
// Frees what a few threads that have ended leave behind. The caller must have entered the probe.
void sweepThreads(unsigned most);

}  // namespace heapscape::implant
