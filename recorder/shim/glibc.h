// Reads glibc's chunk and heap headers, which give a block's size and arena for a few loads and no lock.
// Its system calls cannot be interposed, so Map and Unmap notes are inferred from the same headers and
// from the program break: they are right about extents, and may come a few calls late.
#pragma once

#include <cstring>
#include <span>

#include "recorder/probe/probe.h"

#ifndef HEAPSCAPE_IMPLANT
extern "C" void* __curbrk;
#endif

namespace heapscape::shim::glibc {

#ifdef HEAPSCAPE_IMPLANT
[[gnu::visibility("hidden")]] extern void* const* breakPlace;
#else
constexpr void* const* breakPlace = &__curbrk;
#endif

// In the word before a block, beside the chunk's size.
constexpr size_t kOwnMapping = 2;
constexpr size_t kThreadArena = 4;
constexpr size_t kFlags = 7;

// A thread arena is a chain of heaps, each aligned to this size and starting with its arena's address.
constexpr uintptr_t kHeapAlignment = 64 << 20;

// Given GLIBC_TUNABLES, or null. With hugetlb=2 or more, heaps have another alignment, and masking would
// read a wild address.
inline bool alignsHeaps(const char* tunables) {
    const char* hugetlb = tunables == nullptr ? nullptr : std::strstr(tunables, "hugetlb=");
    if (hugetlb == nullptr) return true;
    const char* value = hugetlb + std::strlen("hugetlb=");
    return (value[0] == '0' || value[0] == '1') && (value[1] == 0 || value[1] == ':') &&
           std::strstr(value, "hugetlb=") == nullptr;
}

struct HeapHeader {
    uintptr_t arena;
    uintptr_t previous;
    std::atomic<size_t> size;
};

// What has been noted of a heap. An open hash table, from which nothing is removed.
struct alignas(32) KnownHeap {
    std::atomic<uintptr_t> base;
    std::atomic<size_t> size;
    std::atomic<uint64_t> arena;  // its address, then 16 bits of its id
};
constexpr size_t kMaxHeaps = 8192;

[[gnu::visibility("hidden")]] extern KnownHeap knownHeaps[kMaxHeaps];
[[gnu::visibility("hidden")]] extern std::atomic<void*> knownBreak;

// Its notes are of that heap. `threadHeaps` are those that it has already, and that are not to be noted.
void start(probe::HeapNumber heap, bool areAligned, std::span<const uintptr_t> threadHeaps = {});
// Before it starts again, in another recording of the same process.
void forget();
bool knowsArenas();

void noteBreak();
// The program has moved the break itself, and that range is not the allocator's.
void skipBreak(void* from, void* to);
void noteOwnMapping(NoteKind kind, const void* block);
ArenaId threadArenaOf(const void* block);

inline size_t sizeWordOf(const void* block) {
    return static_cast<const size_t*>(block)[-1];
}

// Of a chunk that has a mapping of its own. Its first word is its place in that; since 2.43, with a flag for
// huge pages.
inline size_t offsetInMapping(const void* block) {
    return static_cast<const size_t*>(block)[-2] & ~kFlags;
}

// What the mapping has after such a chunk: nothing, or since 2.43 room for a header, of which the block may
// use half.
inline size_t tailOfMapping(const void* block) {
    constexpr size_t kHeader = 2 * sizeof(size_t);
    return (reinterpret_cast<uintptr_t>(block) + (sizeWordOf(block) & ~kFlags)) & kHeader ? 0 : kHeader;
}

inline size_t usableSize(const void* block) {
    const size_t word = sizeWordOf(block);
    if ((word & kOwnMapping) != 0) [[unlikely]]
        return (word & ~kFlags) - 2 * sizeof(size_t) + tailOfMapping(block) / 2;
    return (word & ~kFlags) - sizeof(size_t);
}

inline bool breakHasMoved() {
    return *breakPlace != knownBreak.load(std::memory_order_relaxed);
}

inline void watchBreak() {
    if (breakHasMoved()) [[unlikely]]
        noteBreak();
}

// As inspect(), for a block in a heap that has not changed. Otherwise false.
[[gnu::always_inline]] inline bool inspectQuickly(const void* block, ArenaId& arena) {
    const size_t word = sizeWordOf(block);
    arena = ArenaId{0};
    if ((word & (kOwnMapping | kThreadArena)) == 0) return !breakHasMoved();
    const uintptr_t base = reinterpret_cast<uintptr_t>(block) & ~(kHeapAlignment - 1);
    const KnownHeap& known = knownHeaps[base / kHeapAlignment % kMaxHeaps];
    if ((word & kOwnMapping) != 0 || base == 0 || known.base.load(std::memory_order_relaxed) != base)
        return false;
    const auto* header = reinterpret_cast<const HeapHeader*>(base);
    const uint64_t knownArena = known.arena.load(std::memory_order_relaxed);
    arena = static_cast<ArenaId>(knownArena & 0xffff);
    return knownArena >> 16 == header->arena &&
           known.size.load(std::memory_order_relaxed) == header->size.load(std::memory_order_relaxed);
}

// For a block that has just been obtained.
inline ArenaId inspect(const void* block) {
    const size_t word = sizeWordOf(block);
    if ((word & (kOwnMapping | kThreadArena)) == 0) [[likely]] {
        watchBreak();
        return ArenaId{0};
    }
    if ((word & kOwnMapping) == 0) return threadArenaOf(block);
    noteOwnMapping(NoteKind::Map, block);
    return ArenaId::None;
}

}  // namespace heapscape::shim::glibc
