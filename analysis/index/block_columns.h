// Lays blocks out so that zstd packs them small at its fastest level, and so that they are quick to get back.
//
// Blocks that follow one another are alike: the same size and caller, born one after the other, with no gap
// between them. So each field becomes a column, and address and birth become differences from the block
// before. A column is then cut into planes, first every value's lowest byte, then every value's next, as far
// as its values differ. That leaves long runs of equal bytes.
#pragma once

#include "analysis/state/heap_state.h"
#include "formats/codec/segment.h"

namespace heapscape::analysis {

Blob packBlocks(std::span<const LiveBlock> blocks);
Blob packBlocks(std::span<const LiveBlock* const> blocks);
Blob packDepartures(std::span<const Departure> departures);

// Both throw Error. `blocks` has room for as many as were packed.
void unpackBlocks(std::span<const uint8_t> packed, std::span<LiveBlock> blocks);
void unpackDepartures(std::span<const uint8_t> packed, std::vector<Departure>& departures);

}  // namespace heapscape::analysis
