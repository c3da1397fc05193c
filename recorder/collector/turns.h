// Whose turn it is in a merge by stamp. Two busy threads take turns at nearly every record, so unlike
// std::priority_queue this puts the first back in one step, and can tell the stamp of the second.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace heapscape::recorder {

template <typename Owner>
class Turns {
public:
    struct Turn {
        uint64_t stamp;
        Owner* owner;
    };

    void add(Turn turn) {
        heap_.push_back(turn);
        std::ranges::push_heap(heap_, std::greater<>(), &Turn::stamp);
    }
    bool empty() const { return heap_.empty(); }
    const Turn& first() const { return heap_.front(); }
    // UINT64_MAX if there is no second.
    uint64_t secondStamp() const { return heap_.size() < 2 ? UINT64_MAX : heap_[earlierChildOf(0)].stamp; }

    void postponeFirst(uint64_t stamp) { sink({stamp, heap_.front().owner}); }
    void removeFirst() {
        const Turn last = heap_.back();
        heap_.pop_back();
        if (!heap_.empty()) sink(last);
    }

private:
    size_t earlierChildOf(size_t parent) const {
        const size_t left = 2 * parent + 1;
        return left + (left + 1 < heap_.size() && heap_[left + 1].stamp < heap_[left].stamp ? 1 : 0);
    }
    void sink(Turn turn) {
        size_t place = 0;
        while (2 * place + 1 < heap_.size()) {
            const size_t child = earlierChildOf(place);
            if (turn.stamp <= heap_[child].stamp) break;
            heap_[place] = heap_[child];
            place = child;
        }
        heap_[place] = turn;
    }

    std::vector<Turn> heap_;
};

}  // namespace heapscape::recorder
