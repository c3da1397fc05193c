#include "formats/import/mender.h"

namespace heapscape::importing {
namespace {

// A thread that is preempted before it logs falls behind by a time slice of the others' calls.
constexpr uint64_t kLatestRelease = 1 << 18;

}  // namespace

Mender::Mended Mender::mend(Event& event) {
    Mended result;
    ++events_;
    forgetOldTakeovers();
    if (event.releases() && !release(event)) {
        event.released = {};
        result.keep = event.allocates();
    }
    if (event.allocates() && !live_.insert(event.returned).second) {
        result.freeFirst = true;
        ++counts_.lostFrees;
        takeovers_[event.returned] = {event.thread, events_};
        takeoverOrder_.emplace_back(events_, event.returned);
    }
    return result;
}

bool Mender::release(const Event& event) {
    if (!takeovers_.empty()) {
        const auto found = takeovers_.find(event.released);
        if (found != takeovers_.end() && isLate(event, found->second)) {
            takeovers_.erase(found);
            --counts_.lostFrees;
            ++counts_.lateReleases;
            return false;
        }
    }
    if (live_.erase(event.released) == 0) {
        ++counts_.unknownFrees;
        sawUnknownFree_ = true;
    }
    return true;
}

bool Mender::isLate(const Event& event, const Takeover& takeover) const {
    if (!isLive(event.released)) return true;
    // The address has two owners. Only a realloc that moves is logged after it has given its block away.
    if (!event.allocates() || event.returned == event.released) return false;
    return event.thread == ThreadId::None ? !lossy_ : event.thread != takeover.thread;
}

void Mender::forgetOldTakeovers() {
    while (!takeoverOrder_.empty() && takeoverOrder_.front().first + kLatestRelease < events_) {
        const auto [event, address] = takeoverOrder_.front();
        takeoverOrder_.pop_front();
        const auto found = takeovers_.find(address);
        if (found != takeovers_.end() && found->second.event == event) takeovers_.erase(found);
    }
}

}  // namespace heapscape::importing
