// The kinds of note, and what a note's fields mean for each. Apart from note.h so that the probe can
// name them. The values are stored in traces: add before Count. Readers skip kinds they do not know.
#pragma once

#include <cstdint>

namespace heapscape {

enum class NoteKind : uint8_t {
    Tick,         // time alone: the events up to the next note happened at about this time
    ThreadStart,  // thread
    ThreadExit,   // thread; follows the thread's last event
    Gap,          // thread; value: how many events were lost here, or 0 if nobody knows
    Map,          // arena, address, size: the allocator took this range from the kernel
    Unmap,        // arena, address, size: and gave it back
    Purge,        // arena, address, size: it kept the range and dropped its pages; value: 1 if lazily
    SlabMade,     // arena, address, size: pages now serve one size class; value: that class's size
    SlabFreed,    // arena, address, size
    Counter,      // arena; value: an ArenaCounter; size: its reading
    Mark,         // text: a name that the program gave to this moment
    // The program tuned its allocator. text "mallopt": address is the parameter, value the setting.
    // text "malloc_trim": value is the pad. text "mallctl NAME": size is the length of what was
    // written, value its first eight bytes.
    Tuning,
    // The kernel's totals: size is anonymous resident bytes, value is swapped bytes, and address is the
    // resident bytes of shared and file-backed mappings, or 0 if unknown.
    Resident,
    // thread, address, size, caller, stack: the program itself, not its allocator, took this range. value: an
    // OwnMappingKind; text: the name of its file, if it has one. It replaces whatever lay there.
    OwnMap,
    OwnUnmap,  // thread, address, size: and gave it back. A move by mremap is one of each
    // The process's share of what it has resident, as of a page sample, without the recorder's memory. A page
    // that n processes map counts 1/n. size is all of it, value the part that is shared memory, and address
    // the part that is anonymous.
    Proportional,
    // The kernel's high-water mark has risen since the last page sample: at some moment since then, anonymous
    // resident memory reached its highest yet. That was at least `size` and at most `value` bytes.
    HighWater,
    Count,  // no note
};
constexpr unsigned kNoteKindCount = static_cast<unsigned>(NoteKind::Count);

enum class OwnMappingKind : uint8_t {
    Private,      // anonymous memory
    Shared,       // anonymous and shared, a memfd, or POSIX or System V memory
    File,         // any other file
    Break,        // by brk or sbrk
    ThreadStack,  // by pthread_create; given back when the thread is joined, or ends detached
    OtherHeap,  // taken by another allocator of the process, which has a stream of its own; text: that one's
                // pool
};

// What an instrumented allocator knows about an arena. Counts are totals since the start.
enum class ArenaCounter : uint8_t {
    MappedBytes,
    ActiveBytes,    // pages in slabs or large blocks
    DirtyBytes,     // unused pages that have not been purged
    MetadataBytes,  // the allocator's own tables, as far as they have been touched
    Threads,        // now assigned to the arena
    CacheFills,
    CacheFlushes,
    LockWaits,
};
constexpr unsigned kArenaCounterCount = static_cast<unsigned>(ArenaCounter::LockWaits) + 1;

}  // namespace heapscape
