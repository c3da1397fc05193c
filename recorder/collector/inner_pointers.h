// When mimalloc destroys one of its heaps, the probe releases each block by the address at which it starts.
// But for an aligned block the program may have been given an address inside it, and that is the one in the
// trace. So the aligned blocks of such heaps are remembered while they live.
#pragma once

#include <set>

#include "formats/event.h"

namespace heapscape::recorder {

class InnerPointers {
public:
    bool empty() const { return live_.empty(); }
    void add(Address block) { live_.insert(block); }

    // For every event. `visited` is all of the block, if a heap's end releases it.
    void follow(Event& event, AddressRange visited) {
        if (live_.empty() || !event.releases()) return;
        const auto inner = live_.lower_bound(event.released);
        if (inner == live_.end()) return;
        if (event.released == visited.begin && visited.contains(*inner)) event.released = *inner;
        if (event.released == *inner) live_.erase(inner);
    }

private:
    std::set<Address> live_;
};

}  // namespace heapscape::recorder
