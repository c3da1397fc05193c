// How often stacks are sampled: a block of n bytes has one with probability 1 - exp(-(n + bias) / period).
//
// A busy recorder thins the stacks, and each event says by how many steps. The first steps halve the bias, so
// small blocks get fewer stacks and large ones keep theirs. Later steps double the period.
// Header only, because the probe uses it too.
#pragma once

#include <cstdint>

namespace heapscape {

struct StackRate {
    static constexpr uint8_t kStepsOfBias = 4;

    uint64_t period = 0;
    uint64_t bias = 0;

    constexpr StackRate thinnedBy(uint8_t steps) const {
        if (steps <= kStepsOfBias) return {period, bias >> steps};
        return {period << (steps - kStepsOfBias), bias >> kStepsOfBias};
    }
};

}  // namespace heapscape
