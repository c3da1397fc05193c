// The three shapes of call that every entry point of the shim takes. Order and re-entry live here alone.
//
// Allocators build some entry points on others (calloc on malloc, say), and only the outermost call is
// the program's. A call made inside another counts as the allocator's if it comes from the allocator's
// code. Otherwise it comes from a signal handler or a library, and is recorded like any other.
#pragma once

#include <utility>

#include "recorder/probe/call_shape.h"
#include "recorder/probe/probe.h"
#include "recorder/shim/glibc.h"
#include "recorder/shim/jemalloc.h"
#include "recorder/shim/next_allocator.h"

#define HEAPSCAPE_EXPORT __attribute__((visibility("default")))

namespace heapscape::shim {

struct ThreadState {
    uint32_t depth;  // calls into the allocator that have not returned
    bool ownsAll;    // in a call whose use of the heap through the C library is the allocator's too
    bool hasMapped;  // during the present call, in a sample of regions
    const void* lastBlock;
};

[[gnu::visibility("hidden")]] extern __thread ThreadState thread;

using Request = probe::BlockRequest;
using probe::saturatedProduct;

// The rest of a Request beside its size, in one word.
struct Particulars {
    Op op;
    uint8_t alignmentLog2;  // rounded up
    bool isOwn;
    ArenaId arena;

    [[gnu::always_inline]] static Particulars of(const Request& request) {
        const int log2 = request.alignment > 1 ? 64 - __builtin_clzl(request.alignment - 1) : 0;
        return {request.op, static_cast<uint8_t>(log2 < 63 ? log2 : 63), request.isOwn, request.arena};
    }
    Request with(size_t size) const { return {op, size, size_t{1} << alignmentLog2, isOwn, arena}; }
};

[[gnu::always_inline]] inline bool isNested(uintptr_t caller) {
    return thread.depth != 0 && nextAllocator.family != Family::Glibc &&
           (thread.ownsAll || isAllocatorCode(caller));
}

template <typename Call>
[[gnu::always_inline]] inline auto inAllocator(Call&& call) {
    struct Depth {
        Depth() { ++thread.depth; }
        ~Depth() { --thread.depth; }
    } depth;
    return call();
}

[[gnu::always_inline]] inline size_t usableSize(void* block) {
    if (nextAllocator.family == Family::Glibc) return glibc::usableSize(block);
    return nextAllocator.usableSize.isOwn ? nextAllocator.usableSize.call(block) : 0;
}

[[gnu::always_inline]] inline probe::Allocation describe(const Request& request, void* block) {
    probe::Allocation allocation{request.op, block, request.size, 0, request.arena, request.alignment};
    thread.lastBlock = block;
    if (block == nullptr || !request.isOwn) return allocation;
    allocation.usable = usableSize(block);
    if (nextAllocator.family == Family::Glibc) {
        allocation.arena = glibc::inspect(block);
    } else if (nextAllocator.family == Family::Jemalloc && request.arena == ArenaId::None) {
        allocation.arena = jemalloc::arenaFor(allocation.usable);
    }
    if (std::exchange(thread.hasMapped, false)) [[unlikely]]
        probe::recordServed(allocation.arena);
    return allocation;
}

// What is left to do once the allocator has returned, which needs a stack frame that most calls are spared.
// Its arguments fit the registers. Returns the block.
void* finishAllocation(void* block, size_t size, Particulars particulars, uintptr_t pc, uintptr_t sp,
                       uintptr_t fp);
// Likewise before a free.
void prepareRelease(Op op, void* block, bool isRecorded);

[[gnu::always_inline]] inline bool glibcAllocatedQuickly(const Request& request, void* block,
                                                         uintptr_t caller) {
    probe::Allocation allocation{request.op, block, request.size, 0, ArenaId::None, request.alignment};
    if (block == nullptr || !request.isOwn || !glibc::inspectQuickly(block, allocation.arena)) [[unlikely]]
        return false;
    allocation.usable = (glibc::sizeWordOf(block) & ~glibc::kFlags) - sizeof(size_t);
    return probe::allocatedQuickly(allocation, caller);
}

// glibc's calls of itself never come back to the shim, so its depth is not counted. `from` is a CallSite or
// an OwnCallSite. The allocator is resolved before `call` is made, here and in release().
template <typename Site, typename Call>
[[gnu::always_inline]] inline void* allocate(const Request& request, const Site& from, Call&& call) {
    void* block = nullptr;
    if (nextAllocator.family == Family::Glibc) [[likely]] {
        thread.lastBlock = block = call();
        if (glibcAllocatedQuickly(request, block, probe::CallSite(from).pc)) [[likely]]
            return block;
    } else {
        next();
        if (isNested(probe::CallSite(from).pc)) [[unlikely]]
            return call();
        thread.lastBlock = block = inAllocator(call);
        if (!probe::mayBeKept(block, request.size) && !thread.hasMapped) return block;
    }
    const probe::CallSite site(from);
    return finishAllocation(block, request.size, Particulars::of(request), site.pc, site.sp, site.fp);
}

[[gnu::always_inline]] inline bool hasOwnMapping(const void* block) {
    return nextAllocator.family == Family::Glibc && (glibc::sizeWordOf(block) & glibc::kOwnMapping) != 0;
}

template <typename Call>
[[gnu::always_inline]] inline void* reallocate(void* old, const Request& request, const probe::CallSite& site,
                                               Call&& call) {
    if (old == nullptr) return allocate(request, site, call);
    if (isNested(site.pc)) [[unlikely]]
        return call();
    const probe::Resizing resizing = probe::resizing(old, usableSize(old));
    const bool wasMapped = hasOwnMapping(old);
    if (wasMapped) glibc::noteOwnMapping(NoteKind::Unmap, old);
    void* block = inAllocator(call);
    if (wasMapped && block == nullptr && request.size != 0) glibc::noteOwnMapping(NoteKind::Map, old);
    probe::resized(resizing, describe(request, block), site);
    return block;
}

template <typename Call>
[[gnu::always_inline]] inline void release(Op op, void* block, const void* caller, Call&& call) {
    if (nextAllocator.family == Family::Glibc && block != nullptr) [[likely]] {
        // Its header is often not in the cache, and arrives while the clock is read.
        __builtin_prefetch(static_cast<const size_t*>(block) - 1, 1);
        const bool isRecorded = probe::releasingQuickly(op, block);
        if (!isRecorded || (glibc::sizeWordOf(block) & glibc::kOwnMapping) != 0) [[unlikely]]
            prepareRelease(op, block, isRecorded);
        call();
        return glibc::watchBreak();
    }
    next();
    if (block == nullptr || isNested(reinterpret_cast<uintptr_t>(caller))) [[unlikely]]
        return call();
    if (!probe::releasingQuickly(op, block)) [[unlikely]]
        prepareRelease(op, block, false);
    inAllocator(call);
}

}  // namespace heapscape::shim
