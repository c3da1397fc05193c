// The live blocks: an array in address order, a list of recent additions, and a hash table over both.
//
// Checkpoints and censuses want address order, so most blocks are kept that way. A released block
// leaves its slot vacant, and allocators reuse addresses, so in a steady state few additions are recent.
// Invariant: an address has at most one slot, and the table has an entry for each slot, vacant or not.
// The table is made at the first look-up, since a set that is only listed would pay half as much again for
// it. So even look-ups are for one thread at a time.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "analysis/state/live_block.h"
#include "formats/hash.h"

namespace heapscape::analysis {

class LiveSet {
public:
    // An address, and a guess at its slot.
    struct Place {
        Address address{};
        uint32_t slot = UINT32_MAX;
    };

    explicit LiveSet(std::vector<LiveBlock> inAddressOrder);
    LiveSet() : LiveSet(std::vector<LiveBlock>()) {}

    size_t size() const { return size_; }
    const LiveBlock* find(Address address) const {
        needTable();
        const Entry entry = table_[probe(address)];
        return entry.isEmpty() || isVacant(slotOf(entry)) ? nullptr : &slotOf(entry);
    }
    // Calls take(block) before it forgets the block. False if none is live there.
    template <typename Take>
    bool remove(Place place, Take&& take) {
        LiveBlock* slot = guessedSlot(place);
        if (slot == nullptr) slot = const_cast<LiveBlock*>(find(place.address));
        if (slot == nullptr || isVacant(*slot)) return false;
        take(*slot);
        slot->op = Op::Free;
        --size_;
        return true;
    }
    // Calls displace(block) first, if one is live at that address.
    template <typename Displace>
    void put(Place place, const LiveBlock& block, Displace&& displace) {
        LiveBlock* slot = guessedSlot(place);
        if (slot == nullptr && (slot = slotOrAdd(block)) == nullptr) return;
        if (isVacant(*slot)) {
            ++size_;
        } else {
            displace(*slot);
        }
        *slot = block;
    }
    void put(const LiveBlock& block) {
        put({block.address}, block, [](const LiveBlock&) {});
    }

    // Calls visit(i, place) for addressAt(0) to addressAt(count - 1); it may change the set. A large set is
    // far bigger than the cache, so this asks for each entry, and then its slot, well before their turn.
    template <typename AddressAt, typename Visit>
    void visitPrefetched(size_t count, AddressAt addressAt, Visit visit) {
        constexpr size_t kLead = 12;
        if (count != 0) needTable();
        std::array<Place, 32> places;
        static_assert(2 * kLead < places.size());
        for (size_t i = 0; i < count + 2 * kLead; ++i) {
            if (i < count)
                __builtin_prefetch(&table_[homeOf(places[i % places.size()].address = addressAt(i))]);
            if (i - kLead < count) guess(places[(i - kLead) % places.size()]);
            if (i >= 2 * kLead) visit(i - 2 * kLead, places[(i - 2 * kLead) % places.size()]);
        }
    }

    // In address order; valid until the next change.
    const std::vector<LiveBlock>& sorted();
    // The same order without moving a block, which is much cheaper if the set is to change further.
    std::vector<const LiveBlock*> inOrder() const;
    // All of them, if they happen to lie in order already.
    std::optional<std::span<const LiveBlock>> ifSorted() const {
        return recent_.empty() && size_ == sorted_.size() ? std::optional(std::span(sorted_)) : std::nullopt;
    }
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
        const bool isRecent = entry.slot >= sortedSlots_;
        return (isRecent ? recent_.data() : sorted_.data())[entry.slot - (isRecent ? sortedSlots_ : 0)];
    }
    // The position of the address's entry, or of the empty one where that belongs.
    size_t probe(Address address) const {
        for (size_t position = homeOf(address);; position = (position + 1) & mask_) {
            const Entry entry = table_[position];
            if (entry.isEmpty() || (entry.tag == tagOf(address) && slotOf(entry).address == address))
                return position;
        }
    }
    void guess(Place& place) const {
        size_t position = homeOf(place.address);
        while (table_[position].tag != tagOf(place.address) && !table_[position].isEmpty())
            position = (position + 1) & mask_;
        const Entry entry = table_[position];
        place.slot = entry.slot;
        if (entry.isEmpty()) return;
        __builtin_prefetch(&slotOf(entry).address);
        __builtin_prefetch(&slotOf(entry).inherited);
    }
    LiveBlock* guessedSlot(Place place) {
        if (place.slot >= sortedSlots_ + recent_.size()) return nullptr;
        auto& slot = const_cast<LiveBlock&>(slotOf({0, place.slot}));
        return slot.address == place.address ? &slot : nullptr;
    }
    // The slot of the block's address. If there is none, it adds the block and returns null.
    LiveBlock* slotOrAdd(const LiveBlock& block);
    void merge();
    void rebuildTable() const;
    void needTable() const {
        if (table_.empty()) [[unlikely]]
            rebuildTable();
    }

    std::vector<LiveBlock> sorted_;
    std::vector<LiveBlock> recent_;
    mutable std::vector<Entry> table_;  // open addressing, at most half full
    size_t sortedSlots_ = 0;
    mutable size_t mask_ = 0;
    size_t size_ = 0;
};

}  // namespace heapscape::analysis
