// A block between its allocation and its release, and the ways in which blocks are grouped.
#pragma once

#include <algorithm>
#include <bit>

#include "formats/event.h"

namespace heapscape::analysis {

struct LiveBlock {
    Address address{};
    Bytes size{};
    // The number of the event that made it. An inherited block has no event, and keeps its time of birth
    // here instead: use born() and Clock::bornAt().
    uint64_t birth = 0;
    uint32_t slack = 0;  // usable bytes beyond the size
    ThreadId thread = ThreadId::None;
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
    ArenaId arena = ArenaId::None;
    Op op = Op::Malloc;
    uint8_t alignmentLog2 = 0;
    uint8_t stackThinning = 0;
    bool inherited = false;  // live when the stream began

    static constexpr LiveBlock madeBy(const Event& event, EventNumber number) {
        const auto slack = std::min<uint64_t>(raw(event.extent() - event.size), UINT32_MAX);
        return {event.returned, event.size,          raw(number),        static_cast<uint32_t>(slack),
                event.thread,   event.caller,        event.stack,        event.arena,
                event.op,       event.alignmentLog2, event.stackThinning};
    }
    static constexpr LiveBlock inheritedFrom(const BaselineBlock& baseline) {
        LiveBlock block = madeBy(baseline.allocation, EventNumber{raw(baseline.bornAt)});
        block.inherited = true;
        return block;
    }

    constexpr bool operator==(const LiveBlock&) const = default;
    constexpr EventNumber born() const { return EventNumber{inherited ? 0 : birth}; }
    constexpr Bytes usable() const { return size + Bytes{slack}; }
    // Never wraps around, whatever a damaged or foreign trace says.
    constexpr AddressRange range() const {
        return {address, address + Bytes{std::min(raw(usable()), ~raw(address))}};
    }
};

// The class of a usable size, named by its largest member: every 8 bytes up to 1 KiB, then four to each
// doubling. That tells apart the small classes of the usual allocators, and all of jemalloc's.
constexpr Bytes sizeClassOf(Bytes usable) {
    const uint64_t size = std::min(raw(usable), uint64_t{1} << 63);
    const uint64_t stride = size <= 1024 ? 8 : std::bit_floor(size - 1) / 4;
    return Bytes{(size + stride - 1) & ~(stride - 1)};
}

// Numbers the classes densely from 0, for tables.
constexpr size_t sizeClassIndex(Bytes usable) {
    const uint64_t size = std::min(raw(usable), uint64_t{1} << 63);
    if (size <= 1024) return (size + 7) / 8;
    const auto width = static_cast<size_t>(std::bit_width(size - 1));
    return 129 + (width - 11) * 4 + (((size - 1) >> (width - 3)) & 3);
}

constexpr size_t kSizeClassCount = sizeClassIndex(Bytes{UINT64_MAX}) + 1;

constexpr Bytes sizeClassAt(size_t index) {
    return Bytes{index <= 128 ? index * 8 : (5 + (index - 129) % 4) << (8 + (index - 129) / 4)};
}

// Statistics are kept per arena. Where the allocator has none, they are kept per allocating thread.
enum class Grouping : uint8_t { ByArena, ByThread };
// The number of an arena or of a thread.
enum class GroupId : uint32_t { None = UINT32_MAX };

constexpr GroupId groupOf(Grouping grouping, ArenaId arena, ThreadId thread) {
    if (grouping == Grouping::ByThread)
        return thread == ThreadId::None ? GroupId::None : GroupId{raw(thread)};
    return arena == ArenaId::None ? GroupId::None : GroupId{raw(arena)};
}

}  // namespace heapscape::analysis
