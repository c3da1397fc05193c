// The few services of the kernel that the probe and the collector both use. None touches errno.
#pragma once

#include <linux/futex.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <ctime>

#include "formats/types.h"
#include "recorder/machine/machine.h"

namespace heapscape::probe {

using machine::systemCall;

inline Nanoseconds timeOn(clockid_t clock) {
    timespec now{};
#if !__GLIBC_PREREQ(2, 31) && !defined HEAPSCAPE_IMPLANT
    // The older glibc's clock crashes until the library has been initialised, which also sets `environ`.
    environ == nullptr ? systemCall(SYS_clock_gettime, clock, &now) : clock_gettime(clock, &now);
#else
    clock_gettime(clock, &now);
#endif
    return Nanoseconds{static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 +
                       static_cast<uint64_t>(now.tv_nsec)};
}

inline Nanoseconds monotonicTime() {
    return timeOn(CLOCK_MONOTONIC);
}

// Sleeps while the word holds `value`, for `time` at most. Works across processes; may return early.
inline void sleepWhile(const std::atomic<uint32_t>& word, uint32_t value, Nanoseconds time) {
    const timespec timeout{static_cast<time_t>(raw(time) / 1'000'000'000),
                           static_cast<long>(raw(time) % 1'000'000'000)};
    systemCall(SYS_futex, &word, FUTEX_WAIT, value, &timeout);
}

inline void wakeAll(const std::atomic<uint32_t>& word) {
    systemCall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

// Asks the kernel, by a call that reads its argument before it rejects the request, and that no
// seccomp filter forbids.
inline bool isReadable(uintptr_t address) {
    constexpr int kNoSuchRequest = -1;
    const uintptr_t aligned = address & ~(machine::kWord - 1);
    return aligned != 0 && systemCall(SYS_rt_sigprocmask, kNoSuchRequest, aligned, 0, 8) == -EINVAL;
}

// For the rare paths of the probe, which cannot use a lock that needs setting up. Waiters must not poll:
// thousands of new threads can come at once, and would keep the holder off the processor.
class SleepingLock {
public:
    void lock() {
        uint32_t free = kFree;
        if (state_.compare_exchange_strong(free, kHeld, std::memory_order_acquire)) return;
        while (state_.exchange(kAwaited, std::memory_order_acquire) != kFree)
            systemCall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited, 0);
    }
    void unlock() {
        if (state_.exchange(kFree, std::memory_order_release) == kAwaited)
            systemCall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
    }

private:
    static constexpr uint32_t kFree = 0;
    static constexpr uint32_t kHeld = 1;
    static constexpr uint32_t kAwaited = 2;

    std::atomic<uint32_t> state_{kFree};
};

}  // namespace heapscape::probe
