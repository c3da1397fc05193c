// Decides when to walk a process's pages. It is given the time and the figures, and makes no system call.
//
// A walk is wanted at each new high, after any large change, once the process falls quiet, and now and
// then while it works. All processes of a recording draw on one budget of time.
#pragma once

#include <algorithm>
#include <mutex>

#include "formats/types.h"

namespace heapscape::recorder {

// Lets walks take one part in kShare of the time, one walk at a time.
class WalkBudget {
public:
    static constexpr uint64_t kShare = 32;

    bool tryBegin(Nanoseconds now) {
        const std::lock_guard guard(mutex_);
        if (walking_ || now + kCredit < paidUpTo_) return false;
        paidUpTo_ = std::max(paidUpTo_, now);
        return walking_ = true;
    }
    void end(Nanoseconds cost) {
        const std::lock_guard guard(mutex_);
        paidUpTo_ += Nanoseconds{raw(cost) * kShare};
        walking_ = false;
    }

private:
    // Unused time is saved up to this much, for a burst of growth.
    static constexpr Nanoseconds kCredit = milliseconds(200);

    std::mutex mutex_;
    Nanoseconds paidUpTo_;
    bool walking_ = false;
};

class SamplePolicy {
public:
    explicit SamplePolicy(Nanoseconds start) : start_(start), last_{start}, lastChange_{start} {}

    bool wantsWalk(Nanoseconds now, Bytes anonymous, EventNumber event) {
        if (anonymous != lastChange_.anonymous || event != lastChange_.event)
            lastChange_ = {now, anonymous, event};
        if (anonymous == last_.anonymous && event == last_.event) return false;
        const uint64_t change =
            raw(std::max(anonymous, last_.anonymous) - std::min(anonymous, last_.anonymous));
        const bool newHigh = raw(anonymous) > raw(highest_) + std::max(raw(highest_) / 50, kSmallChange);
        const bool largeChange = change > std::max(raw(last_.anonymous) / 10, kSmallChange);
        // Longer runs are sampled less often, so that samples stay a small part of the file.
        const Nanoseconds period =
            std::clamp(Nanoseconds{raw(now - start_) / 50}, milliseconds(100), milliseconds(10'000));
        const bool fellQuiet = now - lastChange_.time >= kQuiet &&
                               (change > kSmallChange || now - last_.time >= Nanoseconds{raw(period) / 4});
        return highest_ == Bytes{} || newHigh || largeChange || fellQuiet || now - last_.time >= period;
    }
    void walked(Nanoseconds now, Bytes anonymous, EventNumber event) {
        last_ = {now, anonymous, event};
        highest_ = std::max(highest_, anonymous);
    }

private:
    static constexpr uint64_t kSmallChange = 256 << 10;
    static constexpr Nanoseconds kQuiet = milliseconds(20);

    struct Moment {
        Nanoseconds time;
        Bytes anonymous{};
        EventNumber event{};
    };

    Nanoseconds start_;
    Moment last_;
    Moment lastChange_;
    Bytes highest_;
};

}  // namespace heapscape::recorder
