// What probe/entry_hooks.h needs of its host, in a process whose heap is older than the recording.
#pragma once

#include "recorder/implant/briefing.h"
#include "recorder/implant/thread_blocks.h"
#include "recorder/probe/image.h"
#include "recorder/shim/glibc.h"

namespace heapscape::implant {

inline const probe::PatchedHeap& patchedHeap() {
    return *reinterpret_cast<const probe::PatchedHeap*>(briefing.heap);
}

// A sample of regions keeps a block from before the recording by its usable size, since what was asked for is
// not known. No table can list those in time, so every block that would be kept by that size is taken for one
// of them, unless it was seen to be made and passed over.
void noticeNewBlock(const probe::Allocation& allocation);
void adoptIfEarlier(const void* block);
void forgetPassedBlocks();

struct ImplantHost : probe::HookHost {
    [[gnu::always_inline]] static probe::EntryState* state() {
        return probe::image.off.load(std::memory_order_relaxed) ? nullptr : ownEntryState();
    }
    [[gnu::always_inline]] static probe::Writer& writerOf(probe::EntryState& state) {
        return writerBeside(state);
    }
    [[gnu::always_inline]] static bool mayBeEarlier(const void* block) {
        return !probe::startsInSample(block) && briefing.hasEarlierBlocks;
    }
    // No allocator rounds a size up by more.
    [[gnu::always_inline]] static size_t sizeThatMayCount(size_t size) { return 2 * size + 64; }

    [[gnu::always_inline]] static bool allocatedQuickly(probe::Writer& self,
                                                        const probe::Allocation& allocation,
                                                        uintptr_t caller) {
        if (mayBeEarlier(allocation.block) && probe::mayBeStray(allocation.block, allocation.usable))
            [[unlikely]]
            noticeNewBlock(probe::Allocation(allocation));
        return probe::allocatedQuickly(allocation, caller, self);
    }
    [[gnu::always_inline]] static void releasing(probe::Writer& self, Op op, const void* block) {
        if (mayBeEarlier(block)) [[unlikely]]
            adoptIfEarlier(block);
        HookHost::releasing(self, op, block);
    }
    static probe::Resizing resizing(const void* block, size_t usable) {
        if (mayBeEarlier(block)) adoptIfEarlier(block);
        return probe::resizing(block, usable);
    }
    static void resized(probe::Resizing old, const probe::Allocation& allocation,
                        const probe::CallSite& site) {
        if (mayBeEarlier(allocation.block)) noticeNewBlock(allocation);
        probe::resized(old, allocation, site);
    }

    static void lostCall() { probe::countLostCall(probe::writer); }

    [[gnu::always_inline]] static bool readsHeader(const probe::PatchedHeap& heap, probe::Allocation& made) {
        if (heap.kind != AllocatorKind::Glibc || !shim::glibc::inspectQuickly(made.block, made.arena))
            return false;
        made.usable = shim::glibc::usableSize(made.block);
        return true;
    }
    [[gnu::always_inline]] static ArenaId obtained(const probe::PatchedHeap& heap, const void* block) {
        if (heap.kind != AllocatorKind::Glibc) return ArenaId::None;
        ArenaId arena = ArenaId::None;
        return shim::glibc::inspectQuickly(block, arena) ? arena : inspectSlowly(block);
    }
    [[gnu::always_inline]] static void givingUp(const probe::PatchedHeap& heap, const void* block) {
        if (heap.kind == AllocatorKind::Glibc &&
            (shim::glibc::sizeWordOf(block) & shim::glibc::kOwnMapping) != 0) [[unlikely]]
            shim::glibc::noteOwnMapping(NoteKind::Unmap, block);
    }
    [[gnu::always_inline]] static void gaveUp(const probe::PatchedHeap& heap) {
        if (heap.kind == AllocatorKind::Glibc) shim::glibc::watchBreak();
    }

private:
    static ArenaId inspectSlowly(const void* block);
};

// No unwinder knows the implant's frames, so an exception must not meet one. This asks the allocator's
// malloc, and only if that fails does it jump to the real function.
void* throwingHook(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth,
                   const probe::PatchedEntry* entry, double sixth);

}  // namespace heapscape::implant
