// The live blocks in 20 to 30 bytes each, for the collector, which cannot afford the 60 and more of a
// LiveSet. It keeps of a block what a total needs, and not when or by which call it was made.
//
// What blocks have in common, such as their stack, is stored once. The table is in many shards, so that
// growing never doubles it, and a shard has whole pages, so that a visit finds each page's blocks together.
#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <span>
#include <vector>

#include "analysis/state/live_block.h"
#include "formats/hash.h"

namespace heapscape::analysis {

class CompactBlocks {
public:
    // By arena, it forgets a block's thread too.
    explicit CompactBlocks(Grouping grouping) : grouping_(grouping) {}

    size_t size() const { return small_ + large_.size(); }
    // Each replaces any block at its address.
    void insert(std::span<const LiveBlock> blocks);
    void erase(std::span<const Address> addresses);
    // Shows all the blocks, some at a time and in no order.
    void visit(const std::function<void(std::span<const LiveBlock>)>& onBlocks) const;

private:
    struct Kind {
        FrameId caller;
        StackId stack;
        ThreadId thread;
        ArenaId arena;
        uint8_t stackThinning;

        bool operator==(const Kind&) const = default;
    };
    struct KindHash {
        size_t operator()(const Kind& kind) const;
    };
    struct Slot {
        Address address{};  // null in a free slot
        uint32_t kind = 0;
        uint16_t size = 0;
        uint16_t slack = 0;
    };
    // Probing is linear, and erasing closes the gap.
    struct Shard {
        std::vector<Slot> slots = std::vector<Slot>(8);
        size_t used = 0;

        size_t home(Address address) const;
        size_t next(size_t at) const { return at + 1 == slots.size() ? 0 : at + 1; }
        size_t find(Address address) const;  // the slot that has it, or the free one where it belongs
        bool put(const Slot& slot);          // whether its address is new
        bool erase(Address address);
    };
    static constexpr size_t kShards = 256;

    Shard& shardOf(Address address);
    void prefetch(Address address);
    uint32_t kindOf(const LiveBlock& block);

    Grouping grouping_;
    std::vector<Shard> shards_{kShards};
    size_t small_ = 0;
    tsl::robin_map<Address, LiveBlock, MixedHash> large_;  // those that fit no slot
    std::vector<Kind> kinds_;
    tsl::robin_map<Kind, uint32_t, KindHash> kindNumbers_;
};

}  // namespace heapscape::analysis
