#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

namespace heapscape::allocator {

// Good to a few milliseconds, and read without a system call.
inline uint64_t nowMs() {
    timespec now{};
#if __GLIBC_PREREQ(2, 31)
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    // The older glibc's clock crashes until the library has been initialised, which also sets `environ`.
    environ == nullptr ? syscall(SYS_clock_gettime, CLOCK_MONOTONIC_COARSE, &now)
                       : clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#endif
    return static_cast<uint64_t>(now.tv_sec * 1000 + now.tv_nsec / 1'000'000);
}

}  // namespace heapscape::allocator
