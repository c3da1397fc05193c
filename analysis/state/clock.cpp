#include "analysis/state/clock.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kMaxTicks = size_t{1} << 20;

}  // namespace

void Clock::add(Instant tick) {
    if (!ticks_.empty() && tick.event == ticks_.back().event) {
        ticks_.back().time = std::max(tick.time, ticks_.back().time);
    } else if (ticks_.empty() || tick.time > ticks_.back().time + resolution_) {
        ticks_.push_back(tick);
    }
    if (ticks_.size() < kMaxTicks) return;
    resolution_ = Nanoseconds{raw(ticks_.back().time - ticks_.front().time) / (kMaxTicks / 2) + 1};
    size_t kept = 1;
    for (const Instant& next : ticks_) {
        if (next.time - ticks_[kept - 1].time > resolution_) ticks_[kept++] = next;
    }
    ticks_.resize(kept);
}

Nanoseconds Clock::timeOf(EventNumber event) const {
    if (ticks_.empty()) return {};
    const auto after = std::partition_point(ticks_.begin() + 1, ticks_.end(),
                                            [&](const Instant& tick) { return tick.event <= event; });
    return std::prev(after)->time;
}

EventNumber Clock::eventAfter(Nanoseconds time, EventNumber end) const {
    const auto after = std::partition_point(ticks_.begin(), ticks_.end(),
                                            [&](const Instant& tick) { return tick.time <= time; });
    return after == ticks_.end() ? end : std::min(after->event, end);
}

}  // namespace heapscape::analysis
