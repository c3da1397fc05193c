#include "analysis/explain/rules/free_pages.h"

#include <numeric>

#include "analysis/index/hole_makers.h"
#include "analysis/sites/pinning.h"

namespace heapscape::analysis {
namespace {

size_t firstBlockFrom(const std::vector<LiveBlock>& blocks, Address address) {
    return static_cast<size_t>(std::ranges::lower_bound(blocks, address, {}, &LiveBlock::address) -
                               blocks.begin());
}

}  // namespace

Bytes sizeOf(const FreePages& pages) {
    Bytes total;
    for (const IdleSpan& span : pages) total += span.bytes();
    return total;
}

FreePages takeOut(FreePages& pages, const std::function<bool(const IdleSpan&)>& isWanted) {
    FreePages taken;
    FreePages left;
    for (const IdleSpan& span : pages) (isWanted(span) ? taken : left).push_back(span);
    pages = std::move(left);
    return taken;
}

std::vector<Bytes> sizesByArena(const FreePages& pages) {
    std::map<GroupId, Bytes> byArena;
    for (const IdleSpan& span : pages) byArena[span.group] += span.bytes();
    std::vector<Bytes> sizes;
    for (const auto& [arena, bytes] : byArena) sizes.push_back(bytes);
    std::sort(sizes.rbegin(), sizes.rend());
    return sizes;
}

std::optional<Origin> formerOccupant(const Facts& facts, const FreePages& pages) {
    if (facts.heap.isInspection()) return std::nullopt;
    std::map<Origin, double> bytes;
    std::map<Origin, double> tiles;
    double claimedTiles = 0;
    Bytes ofSmallBlocks;
    ClaimCursor claims(facts.heap.tileClaims(), facts.measured->at.event);
    for (const IdleSpan& span : pages) {
        if (span.lastUse.size != Bytes{}) {
            bytes[{span.lastUse.caller, span.lastUse.stack}] += real(span.bytes());
            continue;
        }
        ofSmallBlocks += span.bytes();
        while (const TileClaim* claim = claims.nextIn(span.range)) {
            ++tiles[{claim->caller, claim->stack}];
            ++claimedTiles;
        }
    }
    // Only a sample of the tiles has a claim, and stands for all the pages that small blocks left.
    for (const auto& [origin, count] : tiles) bytes[origin] += count / claimedTiles * real(ofSmallBlocks);

    std::map<SiteId, double> bySite;
    for (const auto& [origin, amount] : bytes) bySite[facts.sites.siteOf(origin)] += amount;
    const auto weight = [&](const auto& entry) {
        return std::pair(bySite[facts.sites.siteOf(entry.first)], entry.second);
    };
    const auto most = std::ranges::max_element(bytes, {}, weight);
    // A site that left less than this is not what made them.
    if (most == bytes.end() || weight(*most).first < real(sizeOf(pages)) / 5) return std::nullopt;
    return ifKnown(most->first);
}

Address endOfMapping(const PageSample& sample, Address address) {
    const auto isBelow = [&](const Mapping& mapping) { return mapping.range.end <= address; };
    auto mapping = std::partition_point(sample.mappings.begin(), sample.mappings.end(), isBelow);
    if (mapping == sample.mappings.end() || !mapping->range.contains(address)) return Address{UINT64_MAX};
    // After a fork, the kernel lists the program break in pieces.
    while (mapping->kind == MappingKind::Break && mapping + 1 != sample.mappings.end() &&
           mapping[1].kind == MappingKind::Break)
        ++mapping;
    return mapping->range.end;
}

bool hasBlockAbove(const Facts& facts, const IdleSpan& span) {
    const std::vector<LiveBlock>& blocks = facts.measured->blocks;
    const size_t above = firstBlockFrom(blocks, span.range.end);
    return above < blocks.size() &&
           blocks[above].address < endOfMapping(facts.residency().sample, span.range.begin);
}

std::optional<Holders> holdersOf(const Facts& facts, const FreePages& pages) {
    const std::vector<LiveBlock>& blocks = facts.measured->blocks;
    // How many blocks those below each stand for.
    std::vector<double> below(blocks.size() + 1);
    for (size_t i = 0; i < blocks.size(); ++i) {
        const uint64_t weight = facts.heap.summary().sample.weightOf(blocks[i].address, blocks[i].size);
        below[i + 1] = below[i] + static_cast<double>(weight);
    }
    // By how much a block's share exceeds that of the block below it.
    std::vector<double> shares(blocks.size() + 1);
    for (const IdleSpan& span : pages) {
        const size_t first = firstBlockFrom(blocks, span.range.end);
        const size_t end = firstBlockFrom(blocks, endOfMapping(facts.residency().sample, span.range.begin));
        if (below[first] >= below[end]) continue;
        shares[first] += real(span.bytes()) / (below[end] - below[first]);
        shares[end] -= real(span.bytes()) / (below[end] - below[first]);
    }
    std::partial_sum(shares.begin(), shares.end(), shares.begin());
    const auto holds = [&](size_t i) { return shares[i] >= 1; };
    const std::vector<SiteCost> ranked =
        rankSites(facts.sites, *facts.measured, [&](size_t i) { return holds(i) ? shares[i] : 0; });
    if (ranked.empty() || ranked[0].cost.bytes < real(sizeOf(pages)) / 10 || !ifKnown(ranked[0].heaviest))
        return std::nullopt;

    const auto totalOfSite = [&](const std::function<double(size_t)>& amountOf) {
        const std::vector<SiteCost> all =
            rankSites(facts.sites, *facts.measured, [&](size_t i) { return holds(i) ? amountOf(i) : 0; });
        const auto own = std::ranges::find(all, ranked[0].site, &SiteCost::site);
        return own == all.end() ? Bytes{} : wholeBytes(own->cost.bytes);
    };
    return Holders{std::max<uint64_t>(raw(totalOfSite([](size_t) { return 1.0; })), 1),
                   totalOfSite([&](size_t i) { return real(blocks[i].size); }), ranked[0].heaviest};
}

}  // namespace heapscape::analysis
