// Addresses share their low and high bits, so tables with power-of-two sizes need them mixed.
#pragma once

#include <cstddef>

#include "formats/types.h"

namespace heapscape {

constexpr uint64_t mix(uint64_t value) {
    const auto product = static_cast<__uint128_t>(value) * 0x9e3779b97f4a7c15U;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

struct MixedHash {
    constexpr size_t operator()(uint64_t value) const { return mix(value); }
    constexpr size_t operator()(Address address) const { return mix(raw(address)); }
};

}  // namespace heapscape
