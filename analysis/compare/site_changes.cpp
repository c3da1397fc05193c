#include "analysis/compare/site_changes.h"

#include <cmath>
#include <set>

#include "analysis/base/region_spread.h"
#include "analysis/index/stack_profile.h"
#include "analysis/sites/query.h"

namespace heapscape::analysis {
namespace {

// Thousands of sites are compared at once, so the usual two standard errors would let dozens through.
constexpr double kStandardErrors = 4.5;
// What runs of one program differ by: a share of the site's own figure, and a share of all sites'.
constexpr double kLeastOwnShare = 0.05;
constexpr double kLeastOverallShare = 0.01;
// A heap smaller than this pins a page more or less with every change of its addresses.
constexpr double kLeastPinnedScale = 16 << 20;

struct Estimate {
    double amount = 0;
    double variance = 0;
    bool isSampled = false;
};

// One measure of one trace.
struct Amounts {
    std::map<std::string, Estimate> byFunction;
    double total = 0;
    double perSample = 0;  // the most that one sampled stack stands for; 0 if stacks were not sampled

    Estimate of(const std::string& function) const {
        const auto found = byFunction.find(function);
        return found == byFunction.end() ? Estimate{} : found->second;
    }
};

// A sample of regions cannot count calls, since most may fall in one region.
Amounts amountsOfRegions(const Sites& sites, Measure measure, const Progress& progress) {
    if (measure == Measure::Allocated) return {};
    const Summary& summary = sites.heap().summary();
    Amounts amounts{.byFunction = {}, .perSample = real(marginOfTotal(summary.sample, 0)) / kStandardErrors};
    for (const SiteCost& site :
         bySite(sites, ask(sites, {.measure = measure, .to = summary.end}, progress))) {
        Estimate& sum = amounts.byFunction[sites.lineOf(site.site).function];
        sum = {sum.amount + site.cost.bytes, sum.variance + site.cost.variance, true};
        amounts.total += site.cost.bytes;
    }
    return amounts;
}

Amounts amountsOf(const Sites& sites, Measure measure, const Progress& progress) {
    const Heap& heap = sites.heap();
    if (!heap.summary().sample.isWhole()) return amountsOfRegions(sites, measure, progress);
    const bool inBlocks = measure == Measure::Allocated;
    Amounts amounts;
    if (heap.stream().stacks == StackMode::Sampled) {
        constexpr double kPage = 4096;
        uint64_t thinning = 0;
        for (const StackProfile& profile : heap.stackProfiles())
            thinning = std::max(thinning, profile.mostThinning);
        const double blocks =
            1 / StackSampling(heap.stream()).probability(Bytes{}, static_cast<uint8_t>(thinning));
        amounts.perSample = inBlocks ? blocks : blocks * kPage;
    }
    std::map<SiteId, Estimate> bySite;
    for (const OriginCost& each :
         ask(sites, {.measure = measure, .to = heap.summary().end}, progress).origins) {
        const SiteId site = sites.siteOf(each.origin);
        const double amount = inBlocks ? each.cost.blocks : each.cost.bytes;
        Estimate& estimate = bySite[site];
        estimate.amount += amount;
        amounts.total += amount;
        if (amounts.perSample == 0 || (sites.isOwn(site) && site == sites.siteOf({each.origin.caller})))
            continue;
        estimate.isSampled = true;
        // Only bytes that had samples have a variance. The others get its upper bound.
        const bool isKnown = !inBlocks && each.origin.stack != StackId::None;
        estimate.variance += isKnown ? each.cost.variance : amount * amounts.perSample;
    }
    for (const auto& [site, part] : bySite) {
        Estimate& sum = amounts.byFunction[sites.lineOf(site).function];
        sum = {sum.amount + part.amount, sum.variance + part.variance, sum.isSampled || part.isSampled};
    }
    return amounts;
}

class MeasureInBoth {
public:
    MeasureInBoth(const Sites& first, const Sites& second, Measure measure, const Progress& progress)
        : sides_{amountsOf(first, measure, progress), amountsOf(second, measure, progress)} {}

    const std::array<Amounts, 2>& sides() const { return sides_; }
    double total() const { return std::max(sides_[0].total, sides_[1].total); }
    SiteChange::Sides of(const std::string& function) const {
        return {sides_[0].of(function).amount, sides_[1].of(function).amount};
    }
    bool isSampled(const std::string& function) const {
        return sides_[0].of(function).isSampled || sides_[1].of(function).isSampled;
    }

    // By how much; 0 if it has not.
    double movement(const std::string& function, double scale) const {
        const Estimate before = sides_[0].of(function);
        const Estimate after = sides_[1].of(function);
        double variance = before.variance + after.variance;
        // A site that drew no sample has no variance either, but might as well have drawn one.
        for (const Amounts& side : sides_)
            variance += isSampled(function) ? side.perSample * side.perSample : 0;
        const double change = std::abs(after.amount - before.amount);
        const double noise =
            kStandardErrors * std::sqrt(variance) +
            std::max(kLeastOwnShare * std::max(before.amount, after.amount), kLeastOverallShare * scale);
        return change > noise ? change : 0;
    }

private:
    std::array<Amounts, 2> sides_;
};

}  // namespace

std::pair<Sites, Sites> withCommonWrappers(const Sites& first, const Sites& second) {
    std::set<std::string> wrappers = first.wrapperFunctions();
    wrappers.merge(second.wrapperFunctions());
    return {Sites(first.heap(), first.skipFrames(), wrappers),
            Sites(second.heap(), second.skipFrames(), wrappers)};
}

std::vector<SiteChange> changedSites(const Sites& before, const Sites& after, const Progress& progress) {
    const auto [first, second] = withCommonWrappers(before, after);
    const MeasureInBoth live(first, second, Measure::Peak, progress);
    const MeasureInBoth pinned(first, second, Measure::Pinned, progress);
    const MeasureInBoth made(first, second, Measure::Allocated, progress);
    const std::array knowsPinned = {!first.heap().timeline().splits.empty(),
                                    !second.heap().timeline().splits.empty()};
    const std::array knowsCalls = {first.heap().summary().sample.isWhole() && !first.heap().isInspection(),
                                   second.heap().summary().sample.isWhole() && !second.heap().isInspection()};
    std::set<std::string> functions;
    for (const MeasureInBoth* measure : {&live, &pinned, &made}) {
        for (const Amounts& side : measure->sides()) {
            for (const auto& entry : side.byFunction) functions.insert(entry.first);
        }
    }

    const double pinnedScale = std::max({pinned.total(), live.total(), kLeastPinnedScale});
    std::multimap<std::pair<double, double>, SiteChange, std::greater<>> bySize;
    for (const std::string& function : functions) {
        const double bytes = live.movement(function, live.total()) +
                             (knowsPinned[0] && knowsPinned[1] ? pinned.movement(function, pinnedScale) : 0);
        const double blocks = knowsCalls[0] && knowsCalls[1] ? made.movement(function, made.total()) : 0;
        if (bytes == 0 && blocks == 0) continue;
        SiteChange change{function, live.of(function), pinned.of(function), made.of(function),
                          live.isSampled(function) || pinned.isSampled(function) || made.isSampled(function)};
        for (size_t side = 0; side < 2; ++side) {
            if (!knowsPinned[side]) change.pinned[side].reset();
            if (!knowsCalls[side]) change.allocations[side].reset();
        }
        bySize.emplace(std::pair{bytes, blocks}, std::move(change));
    }
    std::vector<SiteChange> changes;
    for (auto& entry : bySize) changes.push_back(std::move(entry.second));
    return changes;
}

}  // namespace heapscape::analysis
