#include "recorder/collector/window_budget.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "formats/text.h"

namespace heapscape::recorder {
namespace {

// Shares of the limit, as divisors.
constexpr uint64_t kLogShare = 16;
constexpr uint64_t kHistoryShare = 16;
constexpr uint64_t kLeastMarginShare = 16;
constexpr uint64_t kLeastRestShare = 16;
constexpr uint64_t kLeastEventsShare = 8;
constexpr uint64_t kUsualDropShare = 4;
// Baselines above this leave no room for the fewest events and a usual drop.
constexpr uint64_t kCrowdingShare = 4;
// The advised limit is at least this many times the baselines, which lets them grow by half.
constexpr uint64_t kAdvisedMultiple = 6;
// Between moves, at least this share of the baselines' size is recorded.
constexpr uint64_t kLeastSpacingShare = 2;
constexpr uint64_t kLargestLog = 4 << 20;

uint64_t leftOf(uint64_t whole, uint64_t taken) {
    return whole - std::min(whole, taken);
}

// As --keep takes it.
std::string asKeepArgument(uint64_t powerOfTwo) {
    if (powerOfTwo >= 1 << 30) return fmt::format("{}G", powerOfTwo >> 30);
    if (powerOfTwo >= 1 << 20) return fmt::format("{}M", powerOfTwo >> 20);
    return fmt::format("{}K", powerOfTwo >> 10);
}

}  // namespace

Bytes WindowBudget::log() const {
    return Bytes{std::min(limit_ / kLogShare, kLargestLog)};
}

Bytes WindowBudget::history() const {
    return Bytes{limit_ / kHistoryShare};
}

// For what is recorded during a move. It is capped, so that one stall does not cost all the events.
uint64_t WindowBudget::margin() const {
    const uint64_t most = limit_ / kUsualDropShare;
    if (last_.usedAfter == Bytes{}) return most;  // Nothing is known before the first move.
    return std::clamp(raw(last_.recordedMeanwhile), limit_ / kLeastMarginShare, most);
}

uint64_t WindowBudget::room() const {
    return leftOf(limit_, 2 * raw(last_.baselines) + raw(log()) + margin());
}

uint64_t WindowBudget::spacing() const {
    return raw(last_.baselines) / kLeastSpacingShare;
}

// Moves are spaced from the start of one to that of the next.
uint64_t WindowBudget::dueAt() const {
    const uint64_t rest = std::max(limit_ / kLeastRestShare, leftOf(spacing(), raw(last_.recordedMeanwhile)));
    return std::max(raw(last_.baselines) + room(), raw(last_.usedAfter) + rest);
}

std::optional<double> WindowBudget::fractionToLeave(uint64_t events, Bytes used) const {
    const uint64_t wanted = std::max(events, limit_ / kLeastEventsShare);
    const uint64_t present = leftOf(raw(used), raw(last_.baselines));
    if (present <= wanted) return std::nullopt;
    return 1 - static_cast<double>(wanted) / static_cast<double>(present);
}

std::optional<double> WindowBudget::dueMove(Bytes used) const {
    if (raw(used) < dueAt()) return std::nullopt;
    return fractionToLeave(leftOf(room(), std::max(limit_ / kUsualDropShare, spacing())), used);
}

std::optional<double> WindowBudget::lastMove(Bytes used) const {
    if (raw(used) <= limit_) return std::nullopt;
    // A crowded window has passed its limit all along, and is not robbed of its few events to meet it now.
    const uint64_t events = leftOf(limit_, raw(last_.baselines) + limit_ / kUsualDropShare);
    return fractionToLeave(std::max(events, spacing()), used);
}

void WindowBudget::moved(const Move& move) {
    last_ = move;
    largestBaselines_ = std::max(largestBaselines_, raw(move.baselines));
}

std::optional<std::string> WindowBudget::warning() const {
    if (largestBaselines_ <= limit_ / kCrowdingShare) return std::nullopt;
    return fmt::format(
        "The list of live blocks took up to {} of a rolling window of {}, so few events were kept, and the "
        "trace may have passed that size. Record with --keep {} or more, or list fewer blocks with "
        "--regions.",
        formatBytes(Bytes{largestBaselines_}), formatBytes(Bytes{limit_}), asKeepArgument(advisedLimit()));
}

std::optional<std::string> WindowBudget::takeNews() {
    std::optional<std::string> sentence = warning();
    if (!sentence || std::exchange(announcedLimit_, advisedLimit()) == advisedLimit()) return std::nullopt;
    return sentence;
}

uint64_t WindowBudget::advisedLimit() const {
    return std::bit_ceil(kAdvisedMultiple * largestBaselines_);
}

}  // namespace heapscape::recorder
