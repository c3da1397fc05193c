#include "analysis/sites/pinning.h"

#include "analysis/base/parallel.h"
#include "analysis/index/hole_makers.h"
#include "analysis/resident/heap_layout.h"
#include "analysis/sites/cost_table.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kMostSizeClasses = 3;
constexpr double kLeastClassShare = 0.1;

// Who freed the neighbours of one site's blocks, weighed by what those pin.
class Votes {
public:
    void add(uint64_t tile, bool isOwn, double pinned) {
        tiles_ += std::exchange(lastTile_, tile) != tile ? 1 : 0;
        (isOwn ? own_ : others_) += pinned;
    }

    PinningCause cause(Bytes pinned) const {
        constexpr uint64_t kLeastTiles = 3;
        if (tiles_ < kLeastTiles && wholeBytes(own_ + others_) <= fraction(pinned, 3))
            return PinningCause::Unknown;
        return own_ > others_ ? PinningCause::Thinned : PinningCause::Mixed;
    }

private:
    uint64_t lastTile_ = UINT64_MAX;
    uint64_t tiles_ = 0;
    double own_ = 0;
    double others_ = 0;
};

// What is known of one site's blocks, from those whose site is known.
class Evidence {
public:
    // `weight` makes up for the sampling of stacks, and `blocks` for that of regions.
    void add(const LiveBlock& block, Instant now, double pinned, double weight, double blocks,
             Bytes footprint) {
        requested_ += weight * blocks * real(block.size);
        occupied_ += weight * blocks * real(footprint);
        if (pinned == 0) return;
        pinned_ += weight * pinned;
        byClass_[sizeClassIndex(block.usable())] += weight * pinned;
        // Ages are binned as sizes are, and one block speaks for each bin.
        AgeBin& bin = byAge_[sizeClassIndex(Bytes{now.event - block.born()})];
        bin = {bin.pinned + weight * pinned, &block};
    }

    void addNeighbour(const LiveBlock& block, const TileClaim& claim, bool isOwn, double pinned) {
        ever_.add(claim.tile, isOwn, pinned);
        if (claim.last >= block.born()) sinceBirth_.add(claim.tile, isOwn, pinned);
    }

    void describe(PinningSite& site, const Heap& heap, Instant now, Bytes pageSize) const {
        // With sampled stacks, a claim older than the survivor may only mean that later releases went unseen.
        site.cause = sinceBirth_.cause(site.pinned);
        if (site.cause == PinningCause::Unknown) site.cause = ever_.cause(site.pinned);
        double younger = 0;
        for (const AgeBin& bin : byAge_) {
            if (bin.block == nullptr || younger > pinned_ / 2) continue;
            younger += bin.pinned;
            site.medianAgeInEvents = now.event - bin.block->born();
            if (heap.hasClock())
                site.medianAge = now.time - std::min(now.time, heap.clock().bornAt(*bin.block));
        }
        std::array<double, kSizeClassCount> rest = byClass_;
        while (site.sizeClasses.size() < kMostSizeClasses) {
            const auto most = std::max_element(rest.begin(), rest.end());
            if (*most == 0 || (!site.sizeClasses.empty() && *most < kLeastClassShare * pinned_)) break;
            site.sizeClasses.push_back(sizeClassAt(static_cast<size_t>(most - rest.begin())));
            *most = 0;
        }
        const Bytes packed = wholeBytes(
            requested_ == 0 ? occupied_ : static_cast<double>(raw(site.live)) * occupied_ / requested_);
        site.compacted = Bytes{(raw(packed) + raw(pageSize) - 1) / raw(pageSize) * raw(pageSize)};
    }

private:
    struct AgeBin {
        double pinned = 0;
        const LiveBlock* block = nullptr;
    };

    double requested_ = 0;
    double occupied_ = 0;
    double pinned_ = 0;
    Votes ever_;
    Votes sinceBirth_;
    std::array<double, kSizeClassCount> byClass_{};
    std::array<AgeBin, kSizeClassCount> byAge_{};
};

// add(table, position) enters a block.
template <typename Add>
std::vector<SiteCost> rank(const Sites& sites, const Census& census, const BlockFilter& filter, Add add) {
    BlockMatcher matcher(sites, filter);
    CostTable table(sites.heap().stream());
    const bool filtered = filter != BlockFilter{};
    for (size_t i = 0; i < census.blocks.size(); ++i) {
        if (!filtered || matcher.matchesBlock(census.blocks[i], census.at)) add(table, i);
    }
    Answer answer = table.answer();
    matcher.restrict(answer);
    return bySite(sites, answer);
}

using Ranks = std::map<SiteId, size_t>;

void addEvidence(const Sites& sites, const Census& census, const BlockFilter& filter, const Ranks& ranks,
                 std::vector<PinningSite>& top) {
    const Heap& heap = sites.heap();
    const HeapLayout layout(heap.reader().properties(), heap.stream());
    const StackSampling sampling(heap.stream());
    BlockMatcher matcher(sites, filter);
    const bool filtered = filter != BlockFilter{};
    std::vector<Evidence> evidence(top.size());
    tsl::robin_map<uint64_t, size_t, MixedHash> ranksOfOrigins;
    const auto rankOf = [&](Origin origin) {
        const auto [known, isNew] = ranksOfOrigins.try_emplace(origin.key(), top.size());
        if (isNew) {
            const auto found = ranks.find(sites.siteOf(origin));
            if (found != ranks.end()) known.value() = found->second;
        }
        return known->second;
    };
    // Among sampled regions every site is an estimate, even one that needs no stacks to be known.
    const bool isSampleOfRegions = !layout.sample().isWhole();
    const auto isDirect = [&](const LiveBlock& block) {
        return rankOf({block.caller}) == rankOf({block.caller, block.stack});
    };
    ClaimCursor claims(heap.tileClaims(), census.at.event);
    for (size_t i = 0; i < census.blocks.size(); ++i) {
        const LiveBlock& block = census.blocks[i];
        const size_t position = rankOf({block.caller, block.stack});
        if (position == top.size() || (filtered && !matcher.matches(block, census.at))) continue;
        const double weight =
            top[position].estimated && block.stack != StackId::None && !(isSampleOfRegions && isDirect(block))
                ? 1 / sampling.probability(block.size, block.stackThinning)
                : 1;
        const double pinned = census.residency->pinnedWeight * census.residency->pinned[i];
        const AddressRange footprint = layout.footprint(block);
        evidence[position].add(block, census.at, pinned, weight,
                               static_cast<double>(layout.sample().weightOf(block.address, block.size)),
                               footprint.size());
        if (pinned == 0) continue;
        for (const Address end : {block.address, footprint.end - Bytes{1}}) {
            if (const TileClaim* claim = claims.claimOn(end)) {
                const bool isOwn = rankOf({claim->caller, claim->stack}) == position;
                evidence[position].addNeighbour(block, *claim, isOwn, weight * pinned / 2);
            }
        }
    }
    for (size_t i = 0; i < top.size(); ++i) {
        evidence[i].describe(top[i], heap, census.at, layout.pageSize());
        // A wrapper stands for all its callers, whose releases cannot be told apart. An inspection sees few
        // releases.
        if (top[i].site.frame == FrameId::None || sites.isWrapper(top[i].site) || heap.isInspection())
            top[i].cause = PinningCause::Unknown;
    }
}

}  // namespace

std::string_view nameOf(PinningCause cause) {
    constexpr std::array kNames = {"mixed", "thinned", "unknown"};
    return kNames.at(raw(cause));
}

std::string describeNeighbours(PinningCause cause) {
    constexpr std::array kWords = {"others' freed blocks", "its own freed blocks", "unknown"};
    return kWords.at(raw(cause));
}

std::vector<SiteCost> rankSites(const Sites& sites, const Census& census,
                                const std::function<double(size_t)>& bytesOf) {
    return rank(sites, census, {},
                [&](CostTable& table, size_t i) { table.add(census.blocks[i], bytesOf(i)); });
}

std::vector<SiteCost> liveSites(const Sites& sites, const Census& census, const BlockFilter& filter) {
    return rank(sites, census, filter, [&](CostTable& table, size_t i) {
        table.add(census.blocks[i], real(census.blocks[i].size));
    });
}

std::vector<PinningSite> pinningSites(const Sites& sites, const Census& census, size_t limit,
                                      const BlockFilter& filter) {
    if (!census.residency) return {};
    std::vector<SiteCost> byPinned;
    std::vector<SiteCost> byLive;
    inParallel(2, [&](size_t task) {
        if (task == 0)
            byPinned =
                rank(sites, census, filter, [&](CostTable& table, size_t i) { table.addPinned(census, i); });
        if (task == 1) byLive = liveSites(sites, census, filter);
    });

    std::vector<PinningSite> top;
    Ranks ranks;
    for (const SiteCost& each : byPinned) {
        if (top.size() == limit || wholeBytes(each.cost.bytes) == Bytes{}) break;
        ranks[each.site] = top.size();
        top.push_back({.site = each.site,
                       .heaviest = each.heaviest,
                       .pinned = wholeBytes(each.cost.bytes),
                       .estimated = each.estimated,
                       .margin = wholeBytes(each.margin)});
    }
    for (const SiteCost& each : byLive) {
        const auto found = ranks.find(each.site);
        if (found == ranks.end()) continue;
        top[found->second].live = wholeBytes(each.cost.bytes);
        top[found->second].blocks = wholeBlocks(each.cost);
    }
    addEvidence(sites, census, filter, ranks, top);
    return top;
}

}  // namespace heapscape::analysis
