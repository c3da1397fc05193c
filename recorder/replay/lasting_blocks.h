// Finds where a replay keeps the block that had an address in the recording.
//
// Preparing a script waits on this table's cache misses more than on anything else. So neighbours in the
// heap are neighbours in the table, and a lookup can be announced ahead. Such a hash makes dense runs,
// which chains tolerate and open addressing does not.
#pragma once

#include <utility>
#include <vector>

#include "formats/hash.h"
#include "recorder/replay/protocol.h"

namespace heapscape::replay {

constexpr uint32_t kNotPooled = UINT32_MAX;

struct Placement {
    SlotNumber slot = 0;
    uint32_t poolOffset = kNotPooled;
    Bytes size{};
};

class LastingBlocks {
public:
    // Both give null if no block is there, and otherwise what is valid until the next add().
    const Placement* find(Address address) {
        const Link link = linkTo(address);
        return link == kEnd ? nullptr : &entries_[link].placement;
    }
    const Placement* take(Address address) {
        Link& link = linkTo(address);
        if (link == kEnd) return nullptr;
        const Entry& entry = entries_[link];
        vacant_.push_back(std::exchange(link, entry.next));
        return &entry.placement;
    }

    // No block may be there.
    void add(Address address, Placement placement) {
        if (vacant_.empty()) addEntry();
        const Link link = vacant_.back();
        vacant_.pop_back();
        Entry& entry = entries_[link];
        entry.address = address;
        entry.placement = placement;
        entry.next = std::exchange(headFor(address), link);
    }

    // In this order, some time apart. GCC drops a call that does nothing but prefetch.
    [[gnu::always_inline]] void prefetchHead(Address address) { __builtin_prefetch(&headFor(address)); }
    [[gnu::always_inline]] void prefetchEntry(Address address) {
        __builtin_prefetch(&entries_[headFor(address)]);
    }

private:
    using Link = uint32_t;
    static constexpr Link kEnd = 0;

    struct Entry {
        Address address{};
        Placement placement{};
        Link next = kEnd;
    };

    Link& headFor(Address address) {
        return heads_[((raw(address) >> 4) + mix(raw(address) >> 12)) & (heads_.size() - 1)];
    }

    // Or the link that ends its chain.
    Link& linkTo(Address address) {
        Link* link = &headFor(address);
        while (*link != kEnd && entries_[*link].address != address) link = &entries_[*link].next;
        return *link;
    }

    // Only while no entry is vacant.
    void addEntry() {
        if (2 * entries_.size() > heads_.size()) {
            heads_.assign(4 * heads_.size(), kEnd);
            for (Link link = 1; link < entries_.size(); ++link)
                entries_[link].next = std::exchange(headFor(entries_[link].address), link);
        }
        vacant_.push_back(static_cast<Link>(entries_.size()));
        entries_.emplace_back();
    }

    std::vector<Link> heads_ = std::vector<Link>(1024);
    std::vector<Entry> entries_{1};  // the first is unused
    std::vector<Link> vacant_;
};

}  // namespace heapscape::replay
