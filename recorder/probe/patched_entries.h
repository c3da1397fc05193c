// What a hook knows of the function whose entry was patched to jump to it. attach/patch_area.h lays these out
// in the target, outside the probe, and they never change. entry_hooks.h has the hooks.
#pragma once

#include "formats/allocators.h"
#include "recorder/probe/call_shape.h"

namespace heapscape::probe {

// A process may have several allocators, and each is a heap. The probe's own is 0. A record carries the
// number in the top bits of its Op or NoteKind, so that every heap has the short records.
enum class HeapNumber : uint8_t {};
constexpr unsigned kHeapShift = 5;
constexpr unsigned kMaxHeaps = 8;

template <typename Detail>
constexpr Detail onHeap(HeapNumber heap, Detail detail) {
    static_assert(raw(Detail::Count) <= 1U << kHeapShift);
    return static_cast<Detail>(raw(heap) << kHeapShift | raw(detail));
}

template <typename Detail>
constexpr HeapNumber heapIn(Detail detail) {
    return static_cast<HeapNumber>(static_cast<unsigned>(detail) >> kHeapShift);
}

template <typename Detail>
constexpr Detail withoutHeap(Detail detail) {
    return static_cast<Detail>(static_cast<unsigned>(detail) & ((1U << kHeapShift) - 1));
}

struct PatchedHeap {
    HeapNumber number;
    AllocatorKind kind;
    uint32_t pageSize;
    // Addresses in the allocator, or 0 for what the linker has dropped.
    uintptr_t usableSize;   // size_t (block, 0)
    uintptr_t roundedSize;  // size_t (size, log2 of the alignment)
    uintptr_t sizeClasses;  // jemalloc's table of them
    uintptr_t control;      // mallctl
    uintptr_t visitBlocks;  // mi_heap_visit_blocks
    // These two run as if they were not patched.
    uintptr_t malloc = 0;
    uintptr_t memalign = 0;

    AddressRange hookCode;
    // Frees that come from here are the allocator's own: glibc empties a dying thread's cache through free.
    AddressRange bookkeeping;
    uintptr_t code;  // of the allocator, as sorted AddressRanges
    uint64_t codeRanges;

    bool isAllocatorCode(uintptr_t pc) const {
        const auto* range = reinterpret_cast<const AddressRange*>(code);
        // One byte back is inside the call, even if the function ends with it.
        const Address call{pc - 1};
        for (uint64_t left = codeRanges; left != 0; left /= 2) {
            const AddressRange* middle = range + left / 2;
            if (middle->contains(call)) return true;
            if (middle->end > call) continue;
            range = middle + 1;
            --left;
        }
        return false;
    }
};

struct PatchedEntry {
    uintptr_t original;  // runs the function as if it were not patched
    uintptr_t heap;      // a PatchedHeap
    CallShape shape;
};

// The first two are quicker ways to do what the last does.
enum class Hook : uint8_t {
    Allocate,  // the first argument is the size, and a second is the alignment
    Release,   // the first argument is the block
    Any,
};
constexpr unsigned kHookCount = 3;

// The entry takes the register of the sixth argument, which few functions have. That travels as a double.
using HookFunction = void* (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, const PatchedEntry*,
                               double sixth);

struct HookAddresses {
    uintptr_t hooks[kHookCount];
    AddressRange code;           // all that the hooks may call the allocator from
    uintptr_t throwingHook = 0;  // if set, it takes every entry that may throw
};

}  // namespace heapscape::probe
