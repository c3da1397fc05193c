#pragma once

#include <cstdint>
#include <ctime>

namespace heapscape::allocator {

// Good to a few milliseconds, and read without a system call.
inline uint64_t nowMs() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return static_cast<uint64_t>(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

}  // namespace heapscape::allocator
