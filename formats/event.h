// An event is one call of the allocator, phrased as BSD's utrace phrases it:
//
//     returned = realloc(released, size)
//
// Events are in one exact order across threads, and each takes effect at once: the old block goes,
// then the new one comes. Only the program's calls are numbered. What the allocator, the kernel or the
// recorder did between two calls is a note (note.h), so a replay on another allocator keeps the numbers.
#pragma once

#include "formats/types.h"

namespace heapscape {

// The values are stored in traces: add before Count.
enum class Op : uint8_t {
    Malloc,
    Calloc,   // size is the product, or 2^64 - 1 if that overflowed
    Realloc,  // reallocarray too; realloc(NULL, n) has no released block
    Aligned,  // posix_memalign, aligned_alloc, memalign, valloc, pvalloc
    New,
    NewArray,
    Free,
    Delete,
    DeleteArray,
    Count,  // no operation
};
constexpr unsigned kOpCount = raw(Op::Count);

constexpr bool isFree(Op op) {
    // No default, so that the compiler asks about each new operation.
    switch (op) {
        case Op::Free:
        case Op::Delete:
        case Op::DeleteArray:
            return true;
        case Op::Malloc:
        case Op::Calloc:
        case Op::Realloc:
        case Op::Aligned:
        case Op::New:
        case Op::NewArray:
        case Op::Count:
            break;
    }
    return false;
}

constexpr uint8_t kMostStackThinning = 15;

// A free has only op, thread and released. Only a free or a realloc has released. A usable size
// that is known is at least the size asked for.
struct Event {
    Address released{};
    Bytes size{};
    Address returned{};  // 0 when the call failed
    Bytes usable{};      // what the allocator set aside; 0 when unknown
    ThreadId thread = ThreadId::None;
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;  // None unless a stack was taken; its innermost frame is the caller
    // Set by the decoder, ignored by the encoder: how many events earlier the released block was made.
    // It is 0 exactly when no earlier event of the same segment made a still unreleased block at
    // that address, so a reader needs to look up only the blocks that outlive a segment.
    uint32_t releasedAgo = 0;
    ArenaId arena = ArenaId::None;  // of the returned block
    Op op = Op::Malloc;
    uint8_t alignmentLog2 = 0;  // 0 when none was asked for
    // With a stack: by how many steps the recorder had thinned the stacks; see stack_rate.h.
    uint8_t stackThinning = 0;

    constexpr bool operator==(const Event&) const = default;
    constexpr bool allocates() const { return returned != Address{}; }
    // A realloc that fails leaves its block live.
    constexpr bool releases() const { return released != Address{} && (allocates() || size == Bytes{}); }
    // The bytes that the returned block occupies, as far as is known.
    constexpr Bytes extent() const { return usable > size ? usable : size; }
};

// A block that is live when a stream begins.
struct BaselineBlock {
    Event allocation;
    Nanoseconds bornAt{};

    constexpr bool operator==(const BaselineBlock&) const = default;
};

}  // namespace heapscape
