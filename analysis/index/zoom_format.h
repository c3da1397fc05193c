// The zoom levels, as the index stores them. They give the live bytes of every page at any instant
// without knowing a single block.
//
// A block is two edges: one up at its first byte, one down after its last. A page keeps `edges`, the
// net number on it, and `bytes`, the sum of their signed distances to the page's end. Then
//
//     live bytes of a page = its bytes + kMapPage * (the edges of all lower pages)
//
// so a block of any size changes two pages at most, and changes add up across pages and across time.
// A level is a run of columns, each the net changes since the one before, cut into tiles. Now and then
// a key holds the whole state, so that a reader can start there.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "analysis/state/clock.h"
#include "formats/codec/segment.h"

namespace heapscape::map {

using analysis::Instant;

// The grain of the zoom levels. It need not be the machine's page size.
constexpr unsigned kMapPageLog2 = 12;
constexpr uint64_t kMapPage = uint64_t{1} << kMapPageLog2;
// Pages are numbered densely, as slots, a group of neighbours at a time.
constexpr unsigned kGroupPages = 64;

// The addresses that a block of the trace covers, cut short where they would wrap around.
constexpr AddressRange rangeOf(Address address, Bytes size) {
    constexpr uint64_t kTop = ~uint64_t{0} - 2 * kMapPage;
    const uint64_t begin = std::min(raw(address), kTop);
    return {Address{begin}, Address{begin + std::min(raw(size), kTop - begin)}};
}

struct [[gnu::packed]] ColumnHeader {
    uint64_t instant;
    uint32_t changes;  // how many follow
};

struct [[gnu::packed]] PageChange {
    uint32_t slotAndEdges;  // slot * 4 + edges + 1, for edges of -1, 0 or 1
    int16_t bytes;
};

enum class TileKind : uint64_t { Changes, KeyStart, KeyRest };

struct Tile {
    EventNumber last;  // the instant of its last column
    TileKind kind;
};

struct Level {
    uint64_t stride = 1;  // no column holds more events than this
    std::vector<Tile> tiles;

    void archive(auto& a) { a(stride, tiles); }
};

// Whole pages, and the event that first put a block on them.
struct FirstUse {
    AddressRange range;
    EventNumber instant;
    uint64_t arena;  // an ArenaId
};

// A note worth drawing: a map, an unmap, a purge, a gap or a mark.
struct Landmark {
    Instant at;
    AddressRange range;
    uint64_t value;  // lost events; 1 for a lazy purge; or a mark's place in ZoomSummary::marks
    uint64_t noteKind;

    NoteKind kind() const { return static_cast<NoteKind>(noteKind); }
};

struct ZoomSummary {
    EventNumber first{};
    EventNumber end{};
    std::vector<uint64_t> groups;  // the first page number of each group of slots
    std::vector<Level> levels;     // finest first
    std::vector<FirstUse> firstUses;
    std::vector<EventNumber> batches;  // where each batch of the indexing pass began; a replay starts at one
    std::vector<Instant> clock;        // unlike analysis::Clock, with both ends of a pause
    std::vector<Landmark> landmarks;   // in order of event
    uint64_t landmarksLeftOut = 0;     // when there were too many: the smallest maps, unmaps and purges
    uint64_t marksLeftOut = 0;         // and marks and gaps, evenly over the stream
    std::vector<std::string> marks;

    size_t batchAt(EventNumber event) const;  // there must be a batch
    EventNumber endOfBatch(size_t batch) const {
        return batch + 1 < batches.size() ? batches[batch + 1] : end;
    }

    void archive(auto& a) {
        a(first, end, groups, levels, firstUses, batches, clock, landmarks, landmarksLeftOut, marksLeftOut,
          marks);
    }
};

std::string tilePart(size_t level, size_t tile);

[[noreturn]] void throwDamagedIndex();

}  // namespace heapscape::map
