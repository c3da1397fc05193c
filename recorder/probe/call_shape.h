// An allocator's functions are one operation in many spellings. A function's *shape* says only where each
// argument is and what is odd about the result, and that is enough to record a call of it.
//
// Every argument and result must be one word in a register: no floating point, and no structure by value.
#pragma once

#include <cstddef>
#include <initializer_list>

#include "formats/event.h"

namespace heapscape::probe {

constexpr size_t kMaxArguments = 6;

// Where each thing is among a function's arguments. It is written as one letter for each argument:
//   b  the block to resize or free      n  a count, which multiplies the size
//   r  where the new block is stored    s  the size
//   R  both of those in one             a  the alignment
//   u  the caller's buffer, if any      o  the offset in the block that is to be aligned
//   -  anything else                    w  the size, in words
//   f  jemalloc's flags
// A function with r or R returns 0 or an error.
struct Arguments {
    static constexpr uint8_t kAbsent = kMaxArguments;

    consteval Arguments(const char* letters) {  // NOLINT(google-explicit-constructor)
        for (uint8_t place = 0; letters[place] != 0; ++place) {
            const char letter = letters[place];
            if (letter == 'b' || letter == 'R') block = place;
            if (letter == 'r' || letter == 'R') result = place;
            if (letter == 'u') buffer = place;
            if (letter == 'n') count = place;
            if (letter == 's' || letter == 'w') size = place;
            if (letter == 'w') unit = sizeof(size_t);
            if (letter == 'a') alignment = place;
            if (letter == 'o') offset = place;
            if (letter == 'f') flags = place;
            taken = place + 1;
        }
    }

    // Of the same function with a heap in front, as mi_heap_malloc is to mi_malloc.
    constexpr Arguments behindHeap() const {
        Arguments moved = *this;
        for (uint8_t* place : {&moved.block, &moved.result, &moved.buffer, &moved.count, &moved.size,
                               &moved.alignment, &moved.offset, &moved.flags}) {
            if (*place != kAbsent) ++*place;
        }
        ++moved.taken;
        moved.hasHeap = true;
        return moved;
    }

    uint8_t block = kAbsent;
    uint8_t result = kAbsent;
    uint8_t buffer = kAbsent;
    uint8_t count = kAbsent;
    uint8_t size = kAbsent;
    uint8_t alignment = kAbsent;
    uint8_t offset = kAbsent;
    uint8_t flags = kAbsent;
    uint8_t unit = 1;  // of the size, in bytes
    uint8_t taken = 0;
    bool hasHeap = false;
};

enum class Manner : uint8_t {
    Plain,
    PageAligned,
    InPlace,         // null always means that the block stays
    FreesOnFailure,  // null always means that it is gone
    MayThrow,        // or run a new-handler
    CopiesText,      // the size is that of the string returned
    CopiesWideText,  // mimalloc has changed the width of a character, so the size is the usable one
    CopiesPath,      // as CopiesText, by way of a block that the C library makes
    Stretches,       // xallocx: in place, and returns the size that it reached
    Controls,        // mallctl, which makes no block
    EndsHeap,        // mi_heap_destroy: frees all the blocks of the heap in its first argument
    KeepsBooks,      // mi_heap_new and the like, whose blocks are the allocator's own
};

struct CallShape {
    Op op;
    Arguments arguments;
    Manner manner = Manner::Plain;
};

struct BlockRequest {
    Op op;
    size_t size;
    size_t alignment = 0;
    bool isOwn = true;              // false if another library serves it, as when the allocator lacks valloc
    ArenaId arena = ArenaId::None;  // if the caller chose one
};

inline size_t saturatedProduct(size_t count, size_t size) {
    size_t product = 0;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

inline BlockRequest requestWithFlags(Op op, size_t size, int flags) {
    constexpr unsigned kAlignmentBits = 0x3f;
    constexpr unsigned kZero = 0x40;
    constexpr unsigned kArenaShift = 20;
    const auto bits = static_cast<unsigned>(flags);
    const size_t alignment = (bits & kAlignmentBits) == 0 ? 0 : size_t{1} << (bits & kAlignmentBits);
    if (op == Op::Malloc) op = (bits & kZero) != 0 ? Op::Calloc : alignment != 0 ? Op::Aligned : op;
    // The flags hold the arena's index plus 1, so "none" wraps round to None.
    return {op, size, alignment, true, static_cast<ArenaId>((bits >> kArenaShift) - 1)};
}

// A function ignores the words that it does not take.
using AnyFunction = void* (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// One call of a function, read by its shape.
struct Invocation {
    const CallShape& shape;
    AnyFunction original;
    uintptr_t words[kMaxArguments + 1];  // the last is 0, and stands for an argument that is absent
    void* returned = nullptr;

    void* run() { return returned = original(words[0], words[1], words[2], words[3], words[4], words[5]); }
    void** resultPlace() const { return reinterpret_cast<void**>(words[shape.arguments.result]); }
    bool gaveError() const {
        return shape.arguments.result != Arguments::kAbsent &&
               static_cast<int>(reinterpret_cast<uintptr_t>(returned)) != 0;
    }

    void* runForBlock() {
        run();
        if (shape.manner == Manner::Stretches)
            return reinterpret_cast<size_t>(returned) >= words[shape.arguments.size] ? oldBlock() : nullptr;
        if (shape.arguments.result == Arguments::kAbsent) return returned;
        return gaveError() || resultPlace() == nullptr ? nullptr : *resultPlace();
    }

    void* oldBlock() const {
        const Arguments& at = shape.arguments;
        if (at.block != at.result) return reinterpret_cast<void*>(words[at.block]);
        return resultPlace() == nullptr ? nullptr : *resultPlace();
    }

    BlockRequest request(size_t pageSize) const {
        const Arguments& at = shape.arguments;
        if (at.flags != Arguments::kAbsent)
            return requestWithFlags(shape.op, words[at.size], static_cast<int>(words[at.flags]));
        BlockRequest asked{shape.op, words[at.size] * at.unit, words[at.alignment]};
        if (at.count != Arguments::kAbsent) asked.size = saturatedProduct(words[at.count], asked.size);
        if (shape.manner == Manner::PageAligned) asked.alignment = pageSize;
        // A trace can only tell of a block whose start is aligned.
        if ((words[at.offset] & (asked.alignment - 1)) != 0)
            asked = {asked.op == Op::Aligned ? Op::Malloc : asked.op, asked.size};
        return asked;
    }

    // In a trace, a realloc that returns nothing has freed its block exactly if its size is 0.
    size_t sizeOfFailedResize(size_t asked) const {
        if (shape.manner == Manner::FreesOnFailure) return 0;
        return asked == 0 && (shape.manner == Manner::InPlace || gaveError()) ? 1 : asked;
    }
};

}  // namespace heapscape::probe
