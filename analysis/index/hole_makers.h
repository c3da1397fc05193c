// Whose releases made the holes. For each 4 KiB tile of the address space, this keeps the stack that has
// lately freed most of it, by a running majority vote that remembers one tile's worth of bytes.
//
// It stays small on any stream: a tile changes hands at most once in about each 64th of the events so far.
// When the claims outgrow their limit, the early ones are joined by that measure too, and if that is not
// enough, half of the tiles are dropped, by hash. So it is a fair sample of the tiles.
#pragma once

#include <span>

#include "analysis/state/heap_state.h"

namespace heapscape::analysis {

struct TileClaim {
    uint64_t tile = 0;
    EventNumber first{};  // the release with which the stack took the tile
    EventNumber last{};   // its latest release there
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
};

class HoleMakerLog {
public:
    static constexpr size_t kMostClaims = size_t{1} << 18;

    explicit HoleMakerLog(const StreamInfo& stream, size_t mostClaims = kMostClaims);

    // The block stands for `weight` blocks.
    void release(const LiveBlock& block, double weight, EventNumber event);
    // By tile, then by event.
    std::vector<TileClaim> claims() const;

    void archive(auto& a) { a(droppedBits_, claims_, holders_); }

private:
    struct Holder {
        uint32_t claim = 0;
        float lead = 0;  // in bytes
    };

    bool isKept(uint64_t tile) const { return (mix(tile) >> 32 & droppedBits_) == 0; }
    void vote(const TileClaim& claim, float bytes);
    bool inOneStretch(EventNumber earlier, EventNumber later, EventNumber now) const;
    void makeRoom(EventNumber now);
    void dropTiles(uint64_t droppedBits);

    EventNumber first_;
    bool everyBlockVotes_;
    size_t mostClaims_;
    uint64_t droppedBits_ = 0;
    std::vector<TileClaim> claims_;
    tsl::robin_map<uint64_t, Holder, MixedHash> holders_;  // by tile
};

// Finds the claims that hold at an instant. The addresses must come in rising order.
class ClaimCursor {
public:
    ClaimCursor(std::span<const TileClaim> claims, EventNumber at) : rest_(claims), at_(at) {}

    // Null if nothing is known to have been freed there.
    const TileClaim* claimOn(Address address);
    // One for each tile of the range that has a claim, and then null.
    const TileClaim* nextIn(AddressRange range);

private:
    std::span<const TileClaim> rest_;
    EventNumber at_;
    const TileClaim* found_ = nullptr;
};

}  // namespace heapscape::analysis
