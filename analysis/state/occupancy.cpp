#include "analysis/state/occupancy.h"

#include <algorithm>

namespace heapscape::analysis {
namespace {

constexpr size_t kLongestRun = 128;

auto firstFrom(std::vector<AddressRange>& run, Address address) {
    return std::partition_point(run.begin(), run.end(),
                                [&](AddressRange range) { return range.begin < address; });
}

}  // namespace

bool Occupancy::claim(AddressRange range) {
    const auto nextRun = runs_.upper_bound(range.begin);
    const auto ownRun = std::prev(nextRun);
    std::vector<AddressRange>& run = ownRun->second;
    const auto after = firstFrom(run, range.begin);
    if (after != run.end() ? after->overlaps(range)
                           : nextRun != runs_.end() && nextRun->second.front().overlaps(range))
        return false;
    if (after != run.begin()) {
        if (std::prev(after)->overlaps(range)) return false;
    } else if (ownRun != runs_.begin()) {
        const std::vector<AddressRange>& below = std::prev(ownRun)->second;
        if (!below.empty() && below.back().overlaps(range)) return false;
    }
    run.insert(after, range);
    if (run.size() == kLongestRun) {
        const auto middle = run.begin() + kLongestRun / 2;
        runs_.emplace_hint(nextRun, middle->begin, std::vector(middle, run.end()));
        run.erase(middle, run.end());
    }
    return true;
}

void Occupancy::release(AddressRange range) {
    const auto ownRun = std::prev(runs_.upper_bound(range.begin));
    const auto found = firstFrom(ownRun->second, range.begin);
    if (found == ownRun->second.end() || *found != range) return;
    ownRun->second.erase(found);
    if (ownRun->second.empty() && ownRun != runs_.begin()) runs_.erase(ownRun);
}

}  // namespace heapscape::analysis
