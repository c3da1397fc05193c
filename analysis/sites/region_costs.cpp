#include "analysis/sites/region_costs.h"

#include "analysis/base/region_spread.h"

namespace heapscape::analysis {

void mergeRuns(std::vector<RunCost>& list) {
    if (!std::ranges::is_sorted(list, {}, &RunCost::run)) std::ranges::stable_sort(list, {}, &RunCost::run);
    size_t kept = 0;
    for (const RunCost& each : list) {
        if (kept != 0 && list[kept - 1].run == each.run) {
            list[kept - 1].bytes += each.bytes;
        } else {
            list[kept++] = each;
        }
    }
    list.resize(kept);
}

void RunAmounts::add(uint64_t run, double amount) {
    constexpr size_t kLeastToMerge = 256;
    if (!amounts_.empty() && amounts_.back().run == run) {
        amounts_.back().bytes += amount;
        return;
    }
    amounts_.push_back({run, amount});
    if (amounts_.size() < 2 * merged_ + kLeastToMerge) return;
    mergeRuns(amounts_);
    merged_ = amounts_.size();
}

void RunAmounts::appendTo(std::vector<RunCost>& list, double factor) const {
    for (const RunCost& each : amounts_) list.push_back({each.run, factor * each.bytes});
    mergeRuns(list);
}

double varianceBetweenRegions(const Answer& answer, std::span<const OriginCost* const> origins) {
    struct Share {
        double ofCaller = 0;
        double stackVariance = 0;
    };
    std::map<FrameId, Share> shares;
    std::vector<RunCost> runs;
    for (const OriginCost* each : origins) {
        runs.insert(runs.end(), each->spread.runs.begin(), each->spread.runs.end());
        Share& share = shares[each->origin.caller];
        share.ofCaller += each->ofCaller.bytes > 0 ? each->cost.bytes / each->ofCaller.bytes : 0;
        share.stackVariance += each->spread.stackVariance;
    }
    mergeRuns(runs);
    double ofStacks = 0;
    for (const auto& [caller, share] : shares) {
        const auto rest = answer.spreadOfCallers.find(caller);
        if (rest == answer.spreadOfCallers.end()) continue;
        const double part = share.ofCaller;
        const auto own = static_cast<std::ptrdiff_t>(runs.size());
        for (const RunCost& each : rest->second.runs) runs.push_back({each.run, part * each.bytes});
        std::ranges::inplace_merge(runs, runs.begin() + own, {}, &RunCost::run);
        mergeRuns(runs);
        ofStacks += (1 - part) * (1 - part) * share.stackVariance +
                    part * part * std::max(rest->second.stackVariance - share.stackVariance, 0.0);
    }
    RegionSpread spread;
    for (const RunCost& each : runs) spread.add(each.run, each.bytes);
    const double unseenShare = 1 - 1 / static_cast<double>(answer.sample.oneIn());
    return std::max(spread.variance(answer.sample) - unseenShare * ofStacks, 0.0);
}

}  // namespace heapscape::analysis
