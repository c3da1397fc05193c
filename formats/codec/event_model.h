// The predictions that the event encoder and decoder both make. docs/format.md is the specification:
// any change here is a change of format.
//
// Allocators reuse what was freed lately and otherwise carve next to what they carved last, and programs
// free what they made lately or in the order they made it. Naming addresses in those terms leaves small
// numbers that repeat with the program's loops, which zstd then removes. All state starts at zero in
// each segment.
//
// The quick encoding leaves out the predictions of addresses, which cost the most, and so leaves it to the
// decoder to pair frees with allocations.
#pragma once

#include <array>

#include "formats/event.h"
#include "formats/hash.h"

namespace heapscape::codec {

enum Column : uint8_t {
    kHeader,
    kOps,
    kThreads,
    kReleases,
    kReleaseSkips,
    kReleaseDistances,
    kSizes,
    kPlacements,
    kPlacementDistances,
    kAttributes,
    kCallers,
    kStacks,
    kThinnings,
    kQuickAddresses,  // of the quick encoding, in place of the releases and the placements
    kColumnCount
};

// The low four bits of a kOps byte are the Op.
enum OpFlag : uint8_t { kNewThread = 0x10, kNewArena = 0x20, kAligned = 0x40, kNewSlack = 0x80 };

// A kReleases byte below kReleaseSkip says how many allocations ago the block was made, from 0.
enum Release : uint8_t { kReleaseSkip = 64, kReleaseUnits, kReleaseBytes, kReleaseNull };

constexpr unsigned kRecentDepth = 16;
// A kPlacements byte below kAfterLast is a rank: first in the size class, then among blocks of unknown size.
enum Placement : uint8_t { kAfterLast = 2 * kRecentDepth, kInClassUnits, kInClassBytes, kFailed };

constexpr uint64_t kUnit = 16;

// The last addresses freed, newest first.
class RecentlyFreed {
public:
    void push(uint64_t address) { slots_[--top_ % kRecentDepth] = address; }
    // kRecentDepth if it is not there.
    unsigned rankOf(uint64_t address) const {
        if (slots_[top_ % kRecentDepth] == address) return 0;
        // Most other addresses are not there at all, which a search without branches finds out sooner.
        uint32_t found = 0;
        for (const uint64_t slot : slots_)
            found |= static_cast<uint32_t>(slot) == static_cast<uint32_t>(address) ? 1 : 0;
        unsigned rank = found != 0 ? 1 : kRecentDepth;
        while (rank < kRecentDepth && slots_[(top_ + rank) % kRecentDepth] != address) ++rank;
        return rank;
    }
    uint64_t take(unsigned rank) {
        const uint64_t address = slots_[(top_ + rank) % kRecentDepth];
        for (; rank > 0; --rank)
            slots_[(top_ + rank) % kRecentDepth] = slots_[(top_ + rank - 1) % kRecentDepth];
        slots_[top_++ % kRecentDepth] = 0;
        return address;
    }

private:
    unsigned top_ = 0;
    std::array<uint64_t, kRecentDepth> slots_{};
};

// In kQuickAddresses, an address is its distance from the last one of the same thread, in steps of
// kAddressStep. The low bits of its first byte say how many bytes it has; if none, the eight bytes of the
// address follow.
constexpr uint64_t kAddressStep = 8;
constexpr unsigned kLengthBits = 3;

struct SizeClass {
    uint64_t lastAddress = 0;
    RecentlyFreed freed;
};

struct EventModel {
    static constexpr unsigned kClasses = 256;

    // Without a usable size, sizes that round to the same multiple of 16 are taken to be one class.
    static uint8_t classOf(const Event& event) {
        const uint64_t size =
            event.usable != Bytes{} ? raw(event.usable) : (raw(event.size) + 15) & ~uint64_t{15};
        return static_cast<uint8_t>(size <= 1024 ? size / 8 : 129 + size / 8 % 127);
    }
    uint64_t& slackFor(Bytes size) { return slack[raw(size) % slack.size()]; }
    uint64_t& lastAddressOf(ThreadId id) { return lastAddresses[raw(id) % lastAddresses.size()]; }
    // The caller is predicted from the stack only while allocations keep having stacks. Among sampled
    // stacks a prediction would break the callers' repeating pattern instead.
    FrameId predictCaller(StackId stack) const {
        return stack != StackId::None && lastHadStack ? callers[raw(stack) % callers.size()] : FrameId::None;
    }
    void sawSite(const Event& event) {
        lastHadStack = event.stack != StackId::None;
        if (!lastHadStack) return;
        callers[raw(event.stack) % callers.size()] = event.caller;
        highestStack = std::max(highestStack, raw(event.stack));
    }
    void sawPlaced(const Event& event, SizeClass& sizeClass) {
        sizeClass.lastAddress = raw(event.returned);
        lastEnd = raw(event.returned + event.extent());
    }

    ThreadId thread = ThreadId::None;
    ArenaId arena = ArenaId::None;
    bool lastHadStack = false;
    uint32_t highestStack = 0;
    uint64_t lastSkip = 0;     // the allocation, counted from 0, that the last kReleaseSkip named
    uint64_t lastOutside = 0;  // the last released address that was made before this segment
    uint64_t lastEnd = 0;
    std::array<uint64_t, 64> lastAddresses{};
    RecentlyFreed freedOutside;
    std::array<SizeClass, kClasses> classes{};
    std::array<uint64_t, 1024> slack{};
    std::array<FrameId, 4096> callers{};
};

}  // namespace heapscape::codec
