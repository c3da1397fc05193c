// The live blocks: an array in address order, a list of recent additions, and a hash table over both.
//
// Checkpoints and censuses want address order, so most blocks are kept that way. A released block
// leaves its slot vacant, and allocators reuse addresses, so in a steady state few additions are recent.
// Invariant: an address has at most one slot, and the table has an entry for each slot, vacant or not.
#pragma once

#include <tsl/robin_map.h>

#include <optional>
#include <span>
#include <vector>

#include "analysis/state/live_block.h"
#include "formats/hash.h"

namespace heapscape::analysis {

class LiveSet {
public:
    static constexpr size_t kPrefetchBatch = 32;

    explicit LiveSet(std::vector<LiveBlock> inAddressOrder);
    LiveSet() : LiveSet(std::vector<LiveBlock>()) {}

    size_t size() const { return size_; }
    const LiveBlock* find(Address address) const {
        const Entry entry = table_[probe(address)];
        return entry.isEmpty() || isVacant(slotOf(entry)) ? nullptr : &slotOf(entry);
    }
    // Calls take(block) before it forgets the block. False if none is live there.
    template <typename Take>
    bool remove(Address address, Take&& take) {
        auto* slot = const_cast<LiveBlock*>(find(address));
        if (slot == nullptr) return false;
        take(*slot);
        slot->op = Op::Free;
        --size_;
        return true;
    }
    // Returns the block that was live at that address, if one was.
    std::optional<LiveBlock> put(const LiveBlock& block);
    // Starts fetching what looking up a batch will read, so that the cache misses overlap.
    void prefetch(std::span<const Address> addresses) const;

    // In address order; valid until the next change.
    const std::vector<LiveBlock>& sorted();
    // The same order without moving a block, which is much cheaper if the set is to change further.
    std::vector<const LiveBlock*> inOrder() const;
    std::vector<LiveBlock> release() &&;

private:
    struct Entry {
        uint32_t tag = 0;            // tells most addresses apart without a look at the slot
        uint32_t slot = UINT32_MAX;  // counts through sorted_, then recent_

        bool isEmpty() const { return slot == UINT32_MAX; }
    };

    static bool isVacant(const LiveBlock& slot) { return slot.op == Op::Free; }
    static uint32_t tagOf(Address address) { return static_cast<uint32_t>(raw(address) >> 3); }
    // Close neighbours share a cache line of the table, since programs tend to free them together.
    size_t homeOf(Address address) const {
        return (mix(raw(address) >> 7) + (raw(address) >> 4 & 7)) & mask_;
    }
    const LiveBlock& slotOf(Entry entry) const {
        return entry.slot < sortedSlots_ ? sorted_[entry.slot] : recent_[entry.slot - sortedSlots_];
    }
    // The position of the address's entry, or of the empty one where that belongs.
    size_t probe(Address address) const {
        for (size_t position = homeOf(address);; position = (position + 1) & mask_) {
            const Entry entry = table_[position];
            if (entry.isEmpty() || (entry.tag == tagOf(address) && slotOf(entry).address == address))
                return position;
        }
    }
    void merge();
    void rebuildTable();

    std::vector<LiveBlock> sorted_;
    std::vector<LiveBlock> recent_;
    std::vector<Entry> table_;  // open addressing, at most half full
    size_t sortedSlots_ = 0;
    size_t mask_ = 0;
    size_t size_ = 0;
};

}  // namespace heapscape::analysis
