// Makes up addresses for a format that has none. Live blocks never overlap, and a freed address is used
// again for its size class, so the addresses stay about as dense as a real heap's.
#pragma once

#include <bit>
#include <unordered_map>
#include <vector>

#include "formats/types.h"

namespace heapscape::importing {

constexpr const char* kStandInRemark =
    "The log has no addresses, so these are stand-ins; replay the trace to see a real heap.";

class StandInHeap {
public:
    // `size` is at most kMaxBlockBytes. Returns 0 when the address space is used up.
    Address allocate(Bytes size) {
        const uint64_t rounded = sizeClass(size);
        if (std::vector<Address>& spare = spare_[rounded]; !spare.empty()) {
            const Address address = spare.back();
            spare.pop_back();
            return address;
        }
        if (raw(top_) >> 62 != 0) return {};
        top_ += Bytes{rounded};
        return top_ - Bytes{rounded};
    }
    void release(Address address, Bytes size) { spare_[sizeClass(size)].push_back(address); }

private:
    // Multiples of 16, then four classes to each doubling.
    static uint64_t sizeClass(Bytes size) {
        const uint64_t step = std::max<uint64_t>(16, std::bit_floor(raw(size)) / 4);
        return std::max(step, (raw(size) + step - 1) / step * step);
    }

    std::unordered_map<uint64_t, std::vector<Address>> spare_;
    Address top_{uint64_t{1} << 32};
};

}  // namespace heapscape::importing
