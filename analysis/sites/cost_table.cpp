#include "analysis/sites/cost_table.h"

#include <cmath>
#include <set>

#include "analysis/base/region_spread.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

Origin originOf(uint64_t key) {
    return {static_cast<FrameId>(key >> 32), static_cast<StackId>(key)};
}

double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

// The variance of a ratio estimate, with a floor for the sites that a small sample may have missed
// altogether: one that n draws miss can still have 3/n of the whole.
double varianceOfShare(const Cost& share, const Cost& whole) {
    const double fraction = ratio(share.bytes, whole.bytes);
    const double others = std::max(whole.variance - share.variance, 0.0);
    const double unseen = std::min(share.bytes, 3 * ratio(whole.variance, whole.bytes) * fraction) / 2;
    return std::max((1 - fraction) * (1 - fraction) * share.variance + fraction * fraction * others,
                    unseen * unseen);
}

// The longer side of a score interval. A site that drew few samples by chance also looks more certain than
// it is, which the plain two standard errors would miss.
double marginOf(const Cost& cost) {
    constexpr double kSquaredQuantile = kQuantile * kQuantile;
    const double shift = kSquaredQuantile / 2 * ratio(cost.variance, cost.bytes);
    return shift + std::sqrt(kSquaredQuantile * cost.variance + shift * shift);
}

}  // namespace

CostTable::CostTable(const StreamInfo& stream)
    : regions_(property::regionSample(stream.properties)),
      sampling_(stream),
      sampled_(stream.stacks == StackMode::Sampled) {}

void CostTable::addPinned(const Census& census, size_t block) {
    const Residency& residency = census.residency.value();
    const double weight = residency.pinnedWeight / static_cast<double>(regions_.oneIn());
    add(census.blocks[block], weight * residency.pinned[block], regions_.oneIn());
}

// The block stands for so many `blocks`, each with these bytes.
void CostTable::add(const LiveBlock& block, double bytes, uint64_t blocks) {
    if (blocks == 0) return;
    const auto count = static_cast<double>(blocks);
    bytes *= count;
    const uint64_t key = Origin{block.caller, sampled_ ? StackId::None : block.stack}.key();
    exact_[key] += {bytes, count, 0};
    if (blocks > 1) spreads_[key].plain.add(runOf(regions_, block.address), bytes);
    if (!sampled_ || block.stack == StackId::None) return;
    const double weight = weightOf(block);
    Sample& sample = samples_[Origin{block.caller, block.stack}.key()];
    const double variance = weight * (weight - 1) * bytes * bytes;
    sample.plain += {bytes, count, 0};
    sample.weighted += {weight * bytes, weight * count, variance};
    if (blocks == 1) return;
    Spread& spread = spreads_[Origin{block.caller, block.stack}.key()];
    spread.plain.add(runOf(regions_, block.address), bytes);
    spread.weighted.add(runOf(regions_, block.address), weight * bytes);
    spread.stackVariance += variance;
}

void CostTable::addSpreads(Answer& answer,
                           const tsl::robin_map<uint64_t, Sample, MixedHash>& byCaller) const {
    std::map<FrameId, RunAmounts> rests;
    for (OriginCost& each : answer.origins) {
        const auto own = spreads_.find(each.origin.key());
        if (own == spreads_.end()) continue;
        const FrameId caller = each.origin.caller;
        const auto stacks = byCaller.find(Origin{caller}.key());
        if (!sampled_ || stacks->second.plain.blocks == each.ofCaller.blocks ||
            stacks->second.plain.bytes == 0) {
            own->second.plain.appendTo(each.spread.runs, 1);
        } else if (each.origin.stack != StackId::None) {
            const double scale = ratio(each.ofCaller.bytes, stacks->second.weighted.bytes);
            own->second.weighted.appendTo(each.spread.runs, scale);
            each.spread.stackVariance = own->second.stackVariance * scale * scale;
            answer.spreadOfCallers[caller].stackVariance += each.spread.stackVariance;
            for (const RunCost& run : each.spread.runs) rests[caller].add(run.run, -run.bytes);
        }
    }
    for (const auto& [key, stacks] : byCaller) {
        const auto all = spreads_.find(key);
        if (all == spreads_.end() || stacks.plain.bytes == 0 || stacks.plain.blocks == exact_.at(key).blocks)
            continue;
        std::vector<RunCost>& runs = answer.spreadOfCallers[originOf(key).caller].runs;
        all->second.plain.appendTo(runs, 1);
        rests[originOf(key).caller].appendTo(runs, 1);
    }
}

Answer CostTable::answer() const {
    Answer answer;
    answer.estimated = sampled_ || !regions_.isWhole();
    answer.sample = regions_;
    tsl::robin_map<uint64_t, Sample, MixedHash> byCaller;
    for (const auto& [key, sample] : samples_) {
        Sample& all = byCaller[Origin{originOf(key).caller}.key()];
        all.plain += sample.plain;
        all.weighted += sample.weighted;
    }
    for (const auto& [key, cost] : exact_) {
        answer.total += cost;
        const Cost seen = sampled_ ? byCaller[key].plain : Cost{};
        const Cost unshared{seen.bytes > 0 ? 0 : cost.bytes, seen.blocks > 0 ? 0 : cost.blocks, 0};
        if (unshared.bytes > 0 || unshared.blocks > 0)
            answer.origins.push_back({originOf(key), unshared, cost});
    }
    for (const auto& [key, sample] : samples_) {
        const uint64_t caller = Origin{originOf(key).caller}.key();
        const Cost& whole = exact_.at(caller);
        const Sample& all = byCaller.at(caller);
        if (all.plain.blocks == whole.blocks) {
            answer.origins.push_back({originOf(key), sample.plain, whole});
            continue;
        }
        const double scale = ratio(whole.bytes, all.weighted.bytes);
        const Cost share{sample.weighted.bytes * scale,
                         sample.weighted.blocks * ratio(whole.blocks, all.weighted.blocks),
                         sample.weighted.variance * scale * scale};
        answer.origins.push_back(
            {originOf(key), share, {whole.bytes, whole.blocks, all.weighted.variance * scale * scale}});
    }
    if (!regions_.isWhole()) addSpreads(answer, byCaller);
    std::sort(answer.origins.begin(), answer.origins.end(), [](const OriginCost& a, const OriginCost& b) {
        return std::tie(b.cost.bytes, a.origin) < std::tie(a.cost.bytes, b.origin);
    });
    return answer;
}

Bytes marginOfRegions(const Answer& answer) {
    if (answer.sample.isWhole()) return {};
    std::vector<const OriginCost*> origins;
    for (const OriginCost& each : answer.origins) origins.push_back(&each);
    return marginOfTotal(answer.sample, varianceBetweenRegions(answer, origins) + answer.total.variance);
}

std::vector<SiteCost> bySite(const Sites& sites, const Answer& answer) {
    struct Share {
        Cost cost;
        Cost ofCaller;
    };
    std::map<SiteId, SiteCost> totals;
    std::map<std::pair<SiteId, FrameId>, Share> shares;
    // A line of the user's that calls malloc itself is the site of every such block, whichever stacks were
    // sampled, unless those show it to be part of an allocator.
    std::set<FrameId> sharedOut;
    std::map<SiteId, std::vector<const OriginCost*>> members;
    for (const OriginCost& each : answer.origins) {
        const SiteId direct = sites.siteOf({each.origin.caller});
        if (!sites.isOwn(direct) || direct != sites.siteOf(each.origin)) sharedOut.insert(each.origin.caller);
    }
    for (const OriginCost& each : answer.origins) {
        const SiteId site = sites.siteOf(each.origin);
        SiteCost& total = totals.try_emplace(site, SiteCost{site, each.origin, {}}).first->second;
        total.cost += {each.cost.bytes, each.cost.blocks, 0};
        if (!answer.sample.isWhole()) members[site].push_back(&each);
        if (each.ofCaller.variance == 0 || !sharedOut.contains(each.origin.caller)) continue;
        Share& share = shares[{site, each.origin.caller}];
        share.cost += each.cost;
        share.ofCaller = each.ofCaller;
        total.estimated = true;
    }
    for (const auto& [key, share] : shares)
        totals[key.first].cost.variance += varianceOfShare(share.cost, share.ofCaller);

    std::vector<SiteCost> ranked;
    for (auto& [site, total] : totals) {
        if (!answer.sample.isWhole()) {
            total.cost.variance += varianceBetweenRegions(answer, members[site]);
            total.estimated = true;
        }
        // Any site may also have a region's worth of blocks of which none was seen.
        total.margin = std::hypot(marginOf(total.cost), real(marginOfTotal(answer.sample, 0)) / kQuantile);
        ranked.push_back(total);
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](const SiteCost& a, const SiteCost& b) { return a.cost.bytes > b.cost.bytes; });
    return ranked;
}

}  // namespace heapscape::analysis
