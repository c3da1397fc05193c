// What a thread writes into its ring: records of whole words, each beginning with a RecordHead.
// A record takes the stamp of the last Stamp record before it in the same ring.
//
// Every byte of a ring travels from one processor to another, so the commonest records are short: their first
// word has the kind, and then their own fields in place of a RecordHead.
#pragma once

#include <cstddef>

#include "formats/event.h"

namespace heapscape::probe {

enum class RecordKind : uint8_t {
    // The short records.
    Stamp = 1,        // StampWord
    ShortRelease,     // ReleaseWord
    ShortAllocation,  // AllocationWord, the block, the caller
    // The others.
    Allocation,    // AllocationRecord
    Release,       // ValueRecord: the block
    Resizing,      // ResizingRecord: a realloc begins
    Resized,       // AllocationRecord, then a word with the old block
    Stack,         // StackRecord, for the next allocation or MappingRecord; the detail is its thinning
    StackCopy,     // StackCopyRecord, likewise
    Pool,          // the head, then a name: the next allocation or release belongs to that pool
    Note,          // NoteRecord
    Served,        // the head alone, with the arena of a call that made notes and may not be recorded itself
    ThreadStart,   // ValueRecord: the kernel's id; then the thread's name
    Gap,           // ValueRecord: the ring's total of lost calls
    ModuleLoaded,  // ModuleRecord; the detail is 1 for the module that holds the probe
    ModuleUnloaded,  // ValueRecord: its first address
    PythonCode,      // PythonCodeRecord
    Forking,         // ValueRecord: the fork's serial number
    Forked,          // ValueRecord: the same
    // The program's own mappings and threads.
    Mapped,          // MappingRecord, with an OwnMappingKind
    Unmapping,       // RangeRecord
    Detaching,       // RangeRecord without a size: shmdt
    Remapping,       // RangeRecord: an mremap begins, and may give up this range
    Remapped,        // MappingRecord, without a size if it failed
    ThreadMade,      // MappingRecord of its stack; the detail is 1 if it was made detached
    ThreadJoined,    // ThreadRecord
    ThreadDetached,  // ThreadRecord
    ThreadEnding,    // ThreadRecord, from the thread itself
    // Further heaps, whose number is the detail; see patch_answer.h.
    PatchQuestion,  // PatchQuestion
    Patched,        // ValueRecord: an errno, or 0; then the allocator's built-in settings
    LibcHeap,       // ValueRecord: 1 if its arenas are seen; then the path of libc
    // mimalloc can end a whole heap at once; see collector/inner_pointers.h.
    MayBeInner,  // RangeRecord without a size: the block that was just made
    Visited,     // RangeRecord: all of the block that the next release names
};

struct RecordHead {
    RecordKind kind : 8;
    uint64_t detail : 8;  // an Op or a NoteKind
    uint64_t alignmentLog2 : 8;
    uint64_t arena : 16;
    uint64_t words : 24;  // of the whole record
};

// The low 56 bits of the clock. The collector knows the rest.
struct StampWord {
    static constexpr uint64_t of(uint64_t clock) { return clock << 8 | raw(RecordKind::Stamp); }
    static constexpr uint64_t clock(uint64_t word, uint64_t nearby) {
        return nearby + static_cast<uint64_t>(static_cast<int64_t>(word - (nearby << 8)) >> 8);
    }
};

struct ReleaseWord {
    static constexpr bool fits(uintptr_t block) { return block >> 48 == 0; }
    static constexpr uint64_t of(Op op, uintptr_t block) {
        return block << 16 | uint64_t{raw(op)} << 8 | raw(RecordKind::ShortRelease);
    }
    static constexpr Address block(uint64_t word) { return Address{word >> 16}; }
};

// Of an allocation that asks for no alignment.
struct AllocationWord {
    static constexpr uint32_t kWords = 3;  // of the whole record

    static constexpr bool fits(size_t size, size_t usable) { return (size | usable) >> 16 == 0; }
    static constexpr uint64_t of(Op op, ArenaId arena, size_t size, size_t usable) {
        return usable << 48 | size << 32 | uint64_t{raw(arena)} << 16 | uint64_t{raw(op)} << 8 |
               raw(RecordKind::ShortAllocation);
    }
    static constexpr ArenaId arena(uint64_t word) { return static_cast<ArenaId>(word >> 16 & 0xffff); }
    static constexpr Bytes size(uint64_t word) { return Bytes{word >> 32 & 0xffff}; }
    static constexpr Bytes usable(uint64_t word) { return Bytes{word >> 48}; }
};

// Of any record's first word.
constexpr RecordKind kindOf(uint64_t word) {
    return static_cast<RecordKind>(word & 0xff);
}

struct ValueRecord {
    RecordHead head;
    uint64_t value;
};

struct AllocationRecord {
    RecordHead head;
    uint64_t block;
    uint64_t size;
    uint64_t usable;
    uint64_t caller;
};

struct ResizingRecord {
    RecordHead head;
    uint64_t block;
    uint64_t usable;
};

constexpr uint32_t kMaxStackDepth = 512;

constexpr uint32_t kMaxGoFrames = 256;
constexpr uint32_t kMaxRuntimeWords = kMaxGoFrames + 2 * kMaxStackDepth;

struct RuntimeFrames {
    uint16_t count;
    uint16_t isCutShort;
};

struct PythonFrame {
    uint64_t code;      // the key of a PythonCodeRecord; 0 for a frame that no traceback shows
    int32_t offset;     // of its instruction, in bytes
    uint32_t endsCall;  // 1 for the outermost frame that one call of the interpreter's loop runs
};

// The frames that are not on the thread's own stack. They come first behind a stack's record, each kind
// innermost first: a goroutine's return addresses, then PythonFrames.
struct RuntimeStacks {
    RuntimeFrames go;
    RuntimeFrames python;

    constexpr uint32_t words() const { return go.count + 2U * python.count; }
};

// Followed by the name, the file's name and the table of lines, each padded to whole words.
struct PythonCodeRecord {
    RecordHead head;
    uint64_t key;
    uint32_t firstLine;
    uint32_t tableBytes;
    uint16_t nameBytes;
    uint16_t fileBytes;
    uint16_t nameLetterBytes;
    uint16_t fileLetterBytes;
};

// Followed by return addresses, innermost first. The stack goes on with the outermost `shared` frames of
// the ring's last stack; a stack that is cut short, or sent as a copy, has none to share with the next.
struct StackRecord {
    RecordHead head;
    uint32_t shared;
    uint32_t cutShort;
    RuntimeStacks runtimes;
};

// Followed by the `walked` return addresses inside of pc, and then by the stack's words from sp up.
struct StackCopyRecord {
    RecordHead head;
    uint64_t walked;
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    RuntimeStacks runtimes;
};

// Followed by its text. Text is padded with zeros to whole words.
struct NoteRecord {
    RecordHead head;
    uint64_t address;
    uint64_t size;
    uint64_t value;
};

struct RangeRecord {
    RecordHead head;
    uint64_t address;
    uint64_t size;
};

// Followed by the name of its file.
struct MappingRecord {
    RecordHead head;
    uint64_t address;
    uint64_t size;
    uint64_t caller;
    uint64_t thread;  // these two only for a stack, as in ThreadRecord
    uint64_t clock;
};

struct ThreadRecord {
    RecordHead head;
    uint64_t thread;  // a pthread_t
    uint64_t clock;   // read before the call, unlike the record's stamp
};

// Followed by the path.
struct ModuleRecord {
    RecordHead head;
    uint64_t bias;
    uint64_t begin;
    uint64_t end;
    uint64_t buildIdBytes;
    uint8_t buildId[64];
};

template <typename Record>
constexpr uint32_t kWordsIn = sizeof(Record) / sizeof(uint64_t);

constexpr RecordHead headOf(RecordKind kind, size_t words, uint8_t detail = 0, ArenaId arena = ArenaId::None,
                            uint64_t alignmentLog2 = 0) {
    return {kind, detail, alignmentLog2 & 0xff, raw(arena), words & 0xffffff};
}

static_assert(sizeof(RecordHead) == sizeof(uint64_t));

}  // namespace heapscape::probe
