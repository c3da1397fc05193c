// A segment's allocations in order, with the unreleased ones chained by address, newest first.
#pragma once

#include <utility>
#include <vector>

#include "formats/codec/event_model.h"

namespace heapscape::codec {

class Allocations {
public:
    struct Entry {
        uint64_t address;
        uint32_t next;  // a position plus 1, or 0
        uint8_t sizeClass;
    };

    uint32_t count() const { return static_cast<uint32_t>(entries_.size()); }
    const Entry& operator[](uint32_t position) const { return entries_[position]; }

    void add(uint64_t address, uint8_t sizeClass) {
        if (entries_.size() == heads_.size()) grow();
        uint32_t& head = headFor(address);
        entries_.push_back({address, head, sizeClass});
        head = count();
    }
    // The link that points to the address's entry, or that ends its chain with 0.
    uint32_t& find(uint64_t address) {
        uint32_t* link = &headFor(address);
        while (*link != 0 && entries_[*link - 1].address != address) link = &entries_[*link - 1].next;
        return *link;
    }
    void prefetch(uint64_t address) { __builtin_prefetch(&headFor(address)); }
    void unlink(uint32_t& link) {
        Entry& entry = entries_[link - 1];
        entry.address = 0;
        link = entry.next;
    }
    void clear() {
        entries_.clear();
        std::fill(heads_.begin(), heads_.end(), 0);
    }

private:
    // Neighbours in the heap stay neighbours in the table, which keeps it in the cache.
    uint32_t& headFor(uint64_t address) {
        return heads_[(address / kUnit + mix(address >> 12)) & (heads_.size() - 1)];
    }
    void grow() {
        heads_.assign(2 * heads_.size(), 0);
        for (uint32_t position = 0; position < count(); ++position) {
            Entry& entry = entries_[position];
            if (entry.address != 0) entry.next = std::exchange(headFor(entry.address), position + 1);
        }
    }

    std::vector<Entry> entries_;
    std::vector<uint32_t> heads_ = std::vector<uint32_t>(256);
};

}  // namespace heapscape::codec
