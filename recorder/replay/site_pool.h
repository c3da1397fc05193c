// The pool that a programmer would write for a pinning site: chunks from malloc, each cut into cells of
// one size. The oldest chunk with room is used first, and an empty one goes back unless it is the last
// with room. This only keeps the books; the chunks are real blocks of the replay, and so are counted.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "recorder/replay/protocol.h"

namespace heapscape::replay {

class SitePool {
public:
    static constexpr uint32_t kChunkSize = 64 << 10;
    // Larger blocks fill pages of their own, and stay with the allocator.
    static constexpr Bytes kLargestBlock{4096};
    static constexpr uint8_t kAlignmentLog2 = 4;

    struct Cell {
        SlotNumber chunk;
        uint32_t offset;
    };

    static uint32_t cellSize(Bytes size) {
        constexpr uint32_t kStep = 1U << kAlignmentLog2;
        return std::max(kStep, (static_cast<uint32_t>(raw(size)) + kStep - 1) & ~(kStep - 1));
    }

    bool hasRoom(uint32_t size) { return !withRoom_[size].empty(); }

    void addChunk(SlotNumber slot, uint32_t size) {
        Chunk& chunk = chunks_[slot] = {++serials_, size, {}};
        for (uint32_t cell = kChunkSize / size; cell-- > 0;) chunk.vacant.push_back(cell * size);
        withRoom_[size].emplace(chunk.serial, slot);
    }

    Cell take(uint32_t size) {
        auto& withRoom = withRoom_[size];
        const SlotNumber slot = withRoom.begin()->second;
        std::vector<uint32_t>& vacant = chunks_[slot].vacant;
        const Cell cell{slot, vacant.back()};
        vacant.pop_back();
        if (vacant.empty()) withRoom.erase(withRoom.begin());
        return cell;
    }

    // Returns whether the chunk has left the pool, and must be freed.
    bool giveBack(Cell cell) {
        Chunk& chunk = chunks_[cell.chunk];
        auto& withRoom = withRoom_[chunk.cellSize];
        chunk.vacant.push_back(cell.offset);
        withRoom.emplace(chunk.serial, cell.chunk);
        if (chunk.vacant.size() < kChunkSize / chunk.cellSize || withRoom.size() == 1) return false;
        withRoom.erase({chunk.serial, cell.chunk});
        chunks_.erase(cell.chunk);
        return true;
    }

private:
    struct Chunk {
        uint64_t serial;
        uint32_t cellSize;
        std::vector<uint32_t> vacant;
    };

    std::map<SlotNumber, Chunk> chunks_;
    std::map<uint32_t, std::set<std::pair<uint64_t, SlotNumber>>> withRoom_;  // by cell size
    uint64_t serials_ = 0;
};

}  // namespace heapscape::replay
