// The inline part of probe.h: a thread that has room writes a short record with a few plain stores, behind a
// stamp unless it holds the gate. Everything else goes to calls.cpp. Words are stored one by one: a record
// built on the stack and then copied stalls the processor.
#pragma once

#include "recorder/probe/modules.h"
#include "recorder/probe/probe.h"
#include "recorder/probe/regions.h"
#include "recorder/probe/ring_writer.h"

namespace heapscape::probe {

// A block of a pool is never left out for its region.
void recordAllocation(const void* oldBlock, const Allocation& allocation, const CallSite& site,
                      const char* pool = nullptr);
void recordRelease(Op op, const void* block, const char* pool = nullptr);
void recordResizing(const void* block, size_t usable);
void recordResized(Resizing old, const Allocation& allocation, const CallSite& site);
// Where arenas are inferred, notes take that of their call's event, which a sample of regions may lack.
void recordServed(ArenaId arena);
void recordMapping(const MappingRecord& record, const CallSite& site, const char* name = nullptr);
void recordUnmapping(const RangeRecord& record);
void recordThreadChange(const ThreadRecord& record);

constexpr uint32_t allocationWords(const void* oldBlock) {
    return kWordsIn<AllocationRecord> + (oldBlock != nullptr ? 1 : 0);
}

// What an allocation takes off the distance to the next sampled stack.
inline int64_t sampleCost(const Writer& self, size_t size) {
    constexpr size_t kCertain = size_t{1} << 40;
    return static_cast<int64_t>((size < kCertain ? size : kCertain) + self.stackBias);
}

[[gnu::always_inline]] inline void putAllocation(uint64_t* place, const void* oldBlock,
                                                 const Allocation& allocation, uintptr_t caller) {
    // An alignment that is no power of two is rounded up, as the allocators that accept one do.
    const int alignmentLog2 = allocation.alignment > 1 ? 64 - __builtin_clzl(allocation.alignment - 1) : 0;
    const RecordHead head =
        headOf(oldBlock != nullptr ? RecordKind::Resized : RecordKind::Allocation, allocationWords(oldBlock),
               raw(allocation.op), allocation.arena, static_cast<uint64_t>(alignmentLog2));
    place = put(place, head);
    place[0] = reinterpret_cast<uintptr_t>(allocation.block);
    place[1] = allocation.size;
    place[2] = allocation.usable;
    place[3] = caller;
    if (oldBlock != nullptr) place[4] = reinterpret_cast<uintptr_t>(oldBlock);
}

// Calls fill(place) and publishes the record, or returns false.
template <typename Fill>
[[gnu::always_inline]] inline bool writeQuickly(Writer& self, uint32_t words, uint64_t calls, Fill&& fill) {
    if (!enter(self)) [[unlikely]]
        return false;
    const bool quick = hasRoom(self, words + 1) && (holdsGate(self) || stampQuickly(self));
    if (quick) [[likely]] {
        const uint64_t head = self.head;
        Ring& ring = *self.ring;
        uint64_t* place = ring.words() + (head & self.mask);
        // The collector's processor had these lines last.
        __builtin_prefetch(place + 64, 1);
        fill(place);
        ring.head.store(self.head = head + words, std::memory_order_release);
        self.calls += calls;
    }
    leave(self);
    return quick;
}

// The same for an allocation, unless it is due for a stack or its caller's module is news.
template <typename Fill>
[[gnu::always_inline]] inline bool allocateQuickly(Writer& self, int64_t cost, uintptr_t caller,
                                                   uint32_t words, Fill&& fill) {
    const int64_t untilStack = self.untilStack - cost;
    if (untilStack <= 0 || !isKnownCode(caller)) [[unlikely]]
        return false;
    return writeQuickly(
        self, words, 1, [&](uint64_t * place) __attribute__((always_inline)) {
            self.untilStack = untilStack;
            fill(place);
        });
}

[[gnu::always_inline]] inline bool allocatedQuickly(const Allocation& allocation, uintptr_t caller,
                                                    Writer& self) {
    const size_t size = allocation.size;
    if (!startsInSample(allocation.block))
        return !mayBeStray(allocation.block, size) && allocation.block != nullptr;
    if (allocation.alignment > 1 || !AllocationWord::fits(size, allocation.usable)) [[unlikely]]
        return false;
    const uint64_t word = AllocationWord::of(allocation.op, allocation.arena, size, allocation.usable);
    return allocateQuickly(
        self, static_cast<int64_t>(size + self.stackBias), caller,
        AllocationWord::kWords, [&](uint64_t * place) __attribute__((always_inline)) {
            place[0] = word;
            place[1] = reinterpret_cast<uintptr_t>(allocation.block);
            place[2] = caller;
        });
}

[[gnu::always_inline]] inline bool releasingQuickly(Op op, const void* block, Writer& self) {
    if (!startsInSample(block)) return !strays.has(addressOf(block));
    const auto address = reinterpret_cast<uintptr_t>(block);
    return ReleaseWord::fits(address) &&
           writeQuickly(self, 1, 1, [&](uint64_t* place) { *place = ReleaseWord::of(op, address); });
}

[[gnu::always_inline]] inline void allocated(const Allocation& allocation, const CallSite& site) {
    // Copies, so that the originals can stay in registers.
    if (!allocatedQuickly(allocation, site.pc)) [[unlikely]]
        recordAllocation(nullptr, Allocation(allocation), CallSite(site));
}

[[gnu::always_inline]] inline void releasing(Op op, const void* block) {
    if (!releasingQuickly(op, block)) [[unlikely]]
        recordRelease(op, block);
}

[[gnu::always_inline]] inline Resizing resizing(const void* block, size_t usable) {
    if (!startsInSample(block) && !strays.remove(addressOf(block))) return {block, false};
    constexpr uint32_t kWords = kWordsIn<ResizingRecord>;
    const auto fill = [&](uint64_t* place) {
        place = put(place, headOf(RecordKind::Resizing, kWords));
        place[0] = reinterpret_cast<uintptr_t>(block);
        place[1] = usable;
    };
    if (!writeQuickly(writer, kWords, 0, fill)) [[unlikely]]
        recordResizing(block, usable);
    return {block, true};
}

[[gnu::always_inline]] inline void resized(Resizing old, const Allocation& allocation, const CallSite& site) {
    const auto fill = [&](uint64_t * place) __attribute__((always_inline)) {
        putAllocation(place, old.block, allocation, site.pc);
    };
    if (regions.isWhole() ? allocateQuickly(writer, sampleCost(writer, allocation.size), site.pc,
                                            allocationWords(old.block), fill)
                          : !old.isKept && !mayBeKept(allocation.block, allocation.size)) [[likely]]
        return;
    recordResized(old, Allocation(allocation), CallSite(site));
}

}  // namespace heapscape::probe
