// Follows the live blocks of a few addresses, at a cost that does not depend on how many there are elsewhere.
//
// It reads only those parts of a checkpoint that lie in the range. From there to the instant wanted, it
// decodes only the batches whose TouchedPages say that they may have left the range different.
#pragma once

#include "analysis/map/heap_map.h"

namespace heapscape::map {

class NarrowReplay {
public:
    // Gets a block, and the event that ended it.
    using OnEnd = std::function<void(const analysis::LiveBlock&, EventNumber)>;

    NarrowReplay(const HeapMap& map, AddressRange range, EventNumber instant,
                 const analysis::Progress& progress);

    // Those with a byte in the range, in address order.
    std::vector<analysis::LiveBlock> live() const;
    void advanceTo(EventNumber instant, const OnEnd& onEnd);

private:
    void apply(const Segment& stored, EventNumber begin, EventNumber end, const OnEnd& onEnd);
    void keep(const analysis::LiveBlock& block);

    const HeapMap& map_;
    const analysis::Progress& progress_;
    AddressRange range_;
    AddressRange starts_;  // holds the address of every block that was kept
    EventNumber now_;
    tsl::robin_map<Address, analysis::LiveBlock, MixedHash> live_;
};

// The event that ends a block which is live at `instant`; none if no event does.
std::optional<EventNumber> findDeath(const HeapMap& map, const analysis::LiveBlock& block,
                                     EventNumber instant, const analysis::Progress& progress);

struct Spot {
    uint64_t blocks = 0;                       // with a byte in the range
    std::optional<analysis::LiveBlock> block;  // the one that covers most of it
};

Spot inspect(const HeapMap& map, EventNumber instant, AddressRange range, const analysis::Progress& progress);

}  // namespace heapscape::map
