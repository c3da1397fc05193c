// What an allocator calls to be recorded. The shim and the instrumented allocators link this statically.
//
// The probe takes nothing from the heap, keeps no descriptor, starts no thread and leaves errno alone.
// It starts itself on first use, and does next to nothing when no collector is listening. It never
// calls back into the allocator, except through the hooks at the end.
//
// The order across threads is exact provided that a release is reported before the block can be
// reused, an allocation after the block is obtained, and a realloc on both sides. Report each call of
// the program once: a realloc built on malloc and free reports neither of them.
#pragma once

#include <cstddef>

#include "formats/event.h"
#include "formats/note_kind.h"
#include "recorder/probe/ring_writer.h"

namespace heapscape::probe {

// Where the program called from: the start of a stack walk.
struct CallSite {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
};

// Use it in the exported function itself, or in one that is always inlined there.
#define HEAPSCAPE_CALL_SITE()                                                               \
    (::heapscape::probe::CallSite{reinterpret_cast<uintptr_t>(__builtin_return_address(0)), \
                                  reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),       \
                                  *static_cast<const uintptr_t*>(__builtin_frame_address(0))})

// The same, but read only where it is converted, so that it takes no registers during a call before that.
struct OwnCallSite {
    [[gnu::always_inline]] explicit operator CallSite() const { return HEAPSCAPE_CALL_SITE(); }
};

struct Allocation {
    Op op;
    const void* block;  // null if the call failed
    size_t size;
    size_t usable;
    ArenaId arena = ArenaId::None;
    size_t alignment = 0;
};

inline void allocated(const Allocation& allocation, const CallSite& site);
inline void releasing(Op op, const void* block);  // block is not null
// For realloc of a block that is not null, including one that fails or frees. Otherwise: allocated().
struct Resizing {
    const void* block;
    bool isKept;  // see regions.h
};
inline Resizing resizing(const void* block, size_t usable);
inline void resized(Resizing old, const Allocation& allocation, const CallSite& site);

// The first two again, for a caller that keeps its own slow way out of line. If they return false they have
// done nothing.
inline bool allocatedQuickly(const Allocation& allocation, uintptr_t caller, Writer& self = writer);
inline bool releasingQuickly(Op op, const void* block, Writer& self = writer);

// formats/note_kind.h says what the arguments mean. Report a Map after the range is obtained, an Unmap
// before it is given up, and a Purge after it succeeded. May be called with the allocator's locks held.
void note(NoteKind kind, ArenaId arena, const void* address, size_t size, uint64_t value = 0,
          const char* text = nullptr);

struct AllocatorInfo {
    const char* name;
    const char* version;
    const char* path;    // null for the library that holds the probe
    const char* arenas;  // property::kArenas, or null if it has none
    const char* maps;    // property::kMaps, or null if it reports none
};

// On whose behalf a call such as mmap is made.
enum class Mapper : uint8_t {
    Program,
    SilentAllocator,     // the probe notes the call for it
    ReportingAllocator,  // it calls note() itself
    Count,               // none; above these lies the number of the allocator's heap, see onHeap()
};

// Hooks, defined by the library that links the probe. describeAllocator() must not allocate or lock.
AllocatorInfo describeAllocator();
// Called about ten times a second and at exit, at the end of allocated() or releasing(), so those must
// be called with no lock held. Sends Counter notes; those that have not changed may be left out.
void reportCounters();
Mapper mapperAt(uintptr_t caller);
// For an allocator that infers its own mappings from the break.
void programMovedBreak(void* from, void* to);

}  // namespace heapscape::probe

#include "recorder/probe/fast_path.h"
