#include "allocator/common/mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace heapscape::allocator {

__thread bool holdsEveryLock;
__thread unsigned locksHeld;

namespace {

// About as long as the longest critical section, and shorter than sleeping and being woken.
constexpr int kSpins = 200;

void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
}

}  // namespace

void Mutex::wait() {
    bool taken = false;
    for (int spin = 0; spin < kSpins && !taken; ++spin) {
        relax();
        taken = state_.load() == kFree && state_.replace(kFree, kHeld);
    }
    const KeepErrno keep;
    while (!taken && state_.exchange(kAwaited) != kFree) {
        syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited, nullptr);
    }
    ++waits_;
}

void Mutex::wake() {
    const KeepErrno keep;
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace heapscape::allocator
