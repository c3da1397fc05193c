// A lock that spins briefly and then sleeps.
//
// A thread holds one at a time, and none over a system call; the checked build verifies both rules.
// So there is no lock order, and fork, which alone takes them all, cannot deadlock.
#pragma once

#include "allocator/common/message.h"

namespace heapscape::allocator {

// Set while this thread holds every lock for fork, so that other fork handlers may still allocate.
extern HS_HIDDEN __thread bool holdsEveryLock;
extern HS_HIDDEN __thread unsigned locksHeld;  // counted in the checked build only

class Mutex {
public:
    void lock() {
        if (holdsEveryLock) return;
        if (!state_.replace(kFree, kHeld)) wait();
        if (kChecked) ++locksHeld;
    }
    void unlock() {
        if (holdsEveryLock) return;
        if (kChecked) --locksHeld;
        if (state_.exchange(kFree) == kAwaited) wake();
    }
    uint32_t waits() const { return waits_; }  // how often it was found taken; hold it to ask

private:
    static constexpr uint32_t kFree = 0;
    static constexpr uint32_t kHeld = 1;
    static constexpr uint32_t kAwaited = 2;  // held, and somebody may be asleep

    void wait();
    void wake();

    Shared<uint32_t> state_;
    uint32_t waits_ = 0;
};

inline void expectNoLockHeld() {
    HS_ASSERT(locksHeld == 0 || holdsEveryLock);
}

class Locked {
public:
    explicit Locked(Mutex& mutex) : mutex_(mutex) {
        expectNoLockHeld();
        mutex_.lock();
    }
    Locked(const Locked&) = delete;
    ~Locked() { mutex_.unlock(); }

private:
    Mutex& mutex_;
};

using MutexVisitor = void (*)(Mutex&);

}  // namespace heapscape::allocator
