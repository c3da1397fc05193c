#include "recorder/collector/pacer.h"

#include <algorithm>

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kReviewPeriod = milliseconds(50);
// A remedy has this long to show, before the next is tried.
constexpr Nanoseconds kTrialOfRemedy = milliseconds(10);
// A spell of being behind is twice as long as the last if it follows on that.
constexpr Nanoseconds kShortestSpell = milliseconds(50);
constexpr Nanoseconds kLongestSpell = milliseconds(3200);

// In records a second. Below the first, the compact encoding takes under a hundredth of a core.
constexpr double kRateThatCosts = 100e3;
constexpr double kHighRate = 1e6;
constexpr double kRatesThatThin[] = {4e6, 8e6};

constexpr uint8_t kThinningWhenShort = 2;
constexpr uint8_t kMostStepsBehind = 2;

// Of one thread's time.
constexpr double kLoadForPool = 0.6;
// In cores. The quick encoding frees some, which must not be taken for a reason to end it.
constexpr double kNoSpare = 0.1;
constexpr double kSpareAgain = 0.4;
constexpr double kSpareForPool = 0.9;

double shareOf(Nanoseconds part, Nanoseconds whole) {
    return static_cast<double>(raw(part)) / static_cast<double>(std::max<uint64_t>(raw(whole), 1));
}

}  // namespace

// One late merge means nothing. It is behind if a ring fills even while it works without a rest.
bool Pacer::isFallingBehind(const Merge& merge) const {
    return last_ && merge.backlog >= 0.5 && merge.backlog >= 0.95 * last_->backlog &&
           shareOf(last_->ended - last_->began, merge.began - last_->began) >= 0.8;
}

void Pacer::giveWay(Nanoseconds now) {
    if (gaveWay_ != Nanoseconds{} && now - gaveWay_ < kTrialOfRemedy) return;
    gaveWay_ = now;
    if (pooledRate_ == 0 && rate_ > 0 && idleCores_().value_or(0) >= kSpareForPool) {
        pooledRate_ = rate_;
        return;
    }
    if (now < behindUntil_ || lacksCores_) {
        stepsBehind_ = std::min<uint8_t>(stepsBehind_ + 1, kMostStepsBehind);
    } else {
        const bool followsOn = now - behindUntil_ < spell_;
        spell_ = followsOn ? std::min(spell_ + spell_, kLongestSpell) : kShortestSpell;
    }
    behindUntil_ = now + std::max(spell_, kShortestSpell);
}

void Pacer::review(Nanoseconds now) {
    const double load = shareOf(merging_, now - reviewed_);
    rate_ = static_cast<double>(records_) * shareOf(milliseconds(1000), now - reviewed_);
    reviewed_ = now;
    merging_ = {};
    records_ = 0;
    const double idle = rate_ >= kRateThatCosts ? idleCores_().value_or(kSpareAgain) : kSpareAgain;
    lacksCores_ = idle < (lacksCores_ ? kSpareAgain : kNoSpare);
    if (lacksCores_ || rate_ < pooledRate_ / 2) pooledRate_ = 0;
    if (pooledRate_ == 0 && load >= kLoadForPool && idle >= kSpareForPool) pooledRate_ = rate_;
    if (now >= behindUntil_) stepsBehind_ = 0;
}

Pace Pacer::after(const Merge& merge) {
    const Nanoseconds now = merge.ended;
    if (!last_) reviewed_ = merge.began;
    merging_ += merge.ended - merge.began;
    records_ += merge.records;
    if (now - reviewed_ >= kReviewPeriod) review(now);
    if (isFallingBehind(merge)) giveWay(now);
    last_ = merge;

    const bool isBehind = now < behindUntil_;
    auto thinning = std::ranges::count_if(kRatesThatThin, [&](double rate) { return rate_ >= rate; });
    if (isBehind || (lacksCores_ && rate_ >= kHighRate)) thinning += kThinningWhenShort + stepsBehind_;
    return {isBehind || lacksCores_ ? Encoding::Quick : Encoding::Compact, pooledRate_ != 0,
            static_cast<uint8_t>(thinning)};
}

}  // namespace heapscape::recorder
