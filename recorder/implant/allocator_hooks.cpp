#include "recorder/implant/allocator_hooks.h"

#include "recorder/probe/life_cycle.h"

namespace heapscape::implant {

using namespace probe;

namespace {

Strays passedBlocks;

// Null if the real function must decide what happens.
[[gnu::noinline]] void* tryWithoutThrowing(const PatchedEntry& entry, uintptr_t first, uintptr_t second,
                                           uintptr_t pc, uintptr_t sp, uintptr_t fp) {
    return EntryHooks<ImplantHost>::standIn(entry, first, second, {pc, sp, fp});
}

}  // namespace

void noticeNewBlock(const Allocation& allocation) {
    const Address block = addressOf(allocation.block);
    if (regions.keeps(block, Bytes{allocation.usable}) && !regions.keeps(block, Bytes{allocation.size}))
        passedBlocks.add(block);
}

void adoptIfEarlier(const void* block) {
    const PatchedHeap& heap = patchedHeap();
    const size_t usable = heap.kind == AllocatorKind::Glibc
                              ? shim::glibc::usableSize(block)
                              : reinterpret_cast<size_t (*)(const void*, int)>(heap.usableSize)(block, 0);
    const Address address = addressOf(block);
    if (mayBeStray(block, usable) && regions.keeps(address, Bytes{usable}) && !passedBlocks.remove(address))
        strays.add(address);
}

void forgetPassedBlocks() {
    passedBlocks.clear();
}

// A program may have overwritten the environment that told how its heaps are aligned.
ArenaId ImplantHost::inspectSlowly(const void* block) {
    using namespace shim::glibc;
    const bool isInThreadHeap = (sizeWordOf(block) & (kOwnMapping | kThreadArena)) == kThreadArena;
    return isInThreadHeap && !isReadable(raw(addressOf(block)) & ~(kHeapAlignment - 1)) ? ArenaId::None
                                                                                        : inspect(block);
}

void* throwingHook(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth,
                   const PatchedEntry* entry, double /*sixth*/) {
    void* const block =
        tryWithoutThrowing(*entry, first, second, reinterpret_cast<uintptr_t>(__builtin_return_address(0)),
                           reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()),
                           *static_cast<const uintptr_t*>(__builtin_frame_address(0)));
    if (block != nullptr) return block;
    return reinterpret_cast<AnyFunction>(entry->original)(first, second, third, fourth, fifth, 0);
}

}  // namespace heapscape::implant

namespace heapscape::probe {

Mapper mapperAt(uintptr_t caller) {
    const PatchedHeap& heap = implant::patchedHeap();
    EntryState& state = implant::entryState;
    const bool isInside = state.inside != nullptr;
    // What glibc's malloc maps is read from its headers, as under the shim.
    if (heap.kind == AllocatorKind::Glibc) return isInside ? Mapper::ReportingAllocator : Mapper::Program;
    state.hasMapped |= isInside && !regions.isWhole();
    return isInside || heap.isAllocatorCode(caller) ? Mapper::SilentAllocator : Mapper::Program;
}

// The collector asks about ten times a second, which is a good pace for this too.
void reportCounters() {
    constexpr unsigned kThreadsAtOnce = 32;
    inProbe([](Writer& /*self*/) { implant::sweepThreads(kThreadsAtOnce); });
}

}  // namespace heapscape::probe
