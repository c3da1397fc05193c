// Which block points to which, and each block's shape, from one pass over the heap in order of address.
//
// The scan is conservative: any aligned word whose value lies in a block is taken for a pointer. Memory that
// was never initialised holds stale ones, so the less likely are marked as doubtful. They keep a block alive
// as any other does, but name its holder only if no other does.
#pragma once

#include "formats/codec/bytes.h"
#include "recorder/inspect/block_index.h"
#include "recorder/inspect/block_shapes.h"

namespace heapscape::recorder {

class Link {
public:
    Link(BlockNumber target, bool isDoubtful) : bits_(raw(target) << 1 | uint32_t{isDoubtful}) {}
    explicit Link(uint32_t bits) : bits_(bits) {}

    // What a word stands for whose value, without any tag, was found in a block. Nothing if it is rather a
    // leftover of the allocator's, which `mayBeLeftover` says of its place, or a number.
    static std::optional<Link> of(uint64_t word, Address untagged, const BlockIndex::Hit& hit,
                                  bool mayBeLeftover);

    BlockNumber target() const { return BlockNumber{bits_ >> 1}; }
    bool isDoubtful() const { return (bits_ & 1) != 0; }
    uint32_t bits() const { return bits_; }

private:
    uint32_t bits_;
};

class PointerGraph {
public:
    // A walk of the graph misses the cache at each block, so all that it needs of one lies together.
    struct Node {
        uint32_t label = 0;  // its Shape at first; the walker's to change
        // 0 for none. If odd, the only link, shifted. Else twice the offset of a list in its piece's bytes.
        uint32_t links = 0;
    };

    PointerGraph(const ProcessImage& image, std::span<const FoundHeap> heaps, const BlockIndex& index,
                 const ModuleVariables& modules, ShapeNames& shapes);

    Node& operator[](BlockNumber block) { return nodes_[raw(block)]; }
    Bytes unreadable() const { return unreadable_; }

    template <typename Visit>
    void forEachLink(BlockNumber block, Visit&& visit) const {
        const uint32_t links = nodes_[raw(block)].links;
        if (links % 2 == 1) return visit(Link(links / 2));
        if (links == 0) return;
        // Each is its distance from the one before, which is never 0.
        const std::span<const uint8_t> piece = lists_[raw(block) / kPieceBlocks];
        ByteReader list(piece.subspan(links / 2));
        uint64_t bits = Link(block, false).bits();
        for (uint64_t step = list.varint(); step != 0; step = list.varint())
            visit(Link(static_cast<uint32_t>(bits += unzigzag(step))));
    }
    void prefetchNode(BlockNumber block) const { __builtin_prefetch(&nodes_[raw(block)]); }
    void prefetchLinks(BlockNumber block) const {
        if (const uint32_t links = nodes_[raw(block)].links; links % 2 == 0 && links != 0)
            __builtin_prefetch(&lists_[raw(block) / kPieceBlocks][links / 2]);
    }

private:
    class PieceReader;
    static constexpr uint32_t kPieceBlocks = 4096;

    std::vector<Node> nodes_;
    std::vector<Blob> lists_;  // for each piece
    Bytes unreadable_;
};

}  // namespace heapscape::recorder
