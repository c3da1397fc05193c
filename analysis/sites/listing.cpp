#include "analysis/sites/listing.h"

#include "analysis/resident/heap_layout.h"
#include "analysis/sites/cost_table.h"

namespace heapscape::analysis {
namespace {

MappingCosts mappingsMeeting(const Sites& sites, Instant at, const BlockFilter& filter,
                             const Progress& progress) {
    if (!admitsMappings(filter)) return {};
    BlockMatcher matcher(sites, filter);
    MappingCosts costs = mappingCostsAt(sites, std::span(&at, 1), progress).front();
    std::erase_if(costs, [&](const auto& entry) { return !matcher.matchesOrigin(entry.second.heaviest); });
    return costs;
}

void addOrigin(Answer& answer, Origin origin, Cost cost) {
    answer.origins.push_back({origin, cost});
    answer.total += cost;
}

void sortOrigins(Answer& answer) {
    std::ranges::stable_sort(answer.origins, std::greater(),
                             [](const OriginCost& each) { return each.cost.bytes; });
}

std::vector<SiteGain> gainsBetween(const Sites& sites, Instant from, Instant to, const BlockFilter& filter,
                                   const Progress& progress) {
    std::map<Holder, SiteGain> gains;
    for (const auto& [at, side] : {std::pair{from, &SiteGain::before}, {to, &SiteGain::after}}) {
        const auto note = [&, side = side](Holder holder, Origin heaviest, double bytes, bool estimated) {
            SiteGain& gain = gains[holder];
            gain = {holder, heaviest, gain.before, gain.after, gain.estimated || estimated};
            gain.*side = bytes;
        };
        const SplitPoint* sample = sites.heap().timeline().splitNearest(at);
        for (const auto& [site, cost] : mappingsMeeting(sites, at, filter, progress))
            note({site, true}, cost.heaviest, real(cost.resident), sample == nullptr || sample->at != at);
        for (const SiteCost& each : liveSites(sites, *sites.heap().census(at, progress), filter))
            note({each.site}, each.heaviest, each.cost.bytes, each.estimated);
    }
    std::vector<SiteGain> changed;
    for (const auto& [holder, gain] : gains) {
        if (std::abs(gain.bytes()) >= 0.5) changed.push_back(gain);
    }
    std::ranges::stable_sort(changed, std::greater(),
                             [](const SiteGain& gain) { return std::abs(gain.bytes()); });
    return changed;
}

// Each site's gain, shared among the stacks of its new blocks.
Answer answerOfGains(const Sites& sites, const std::vector<SiteGain>& gains, const Answer& newBlocks) {
    Answer answer = newBlocks;
    answer.origins.clear();
    answer.total = {};
    std::map<SiteId, double> made;
    for (const OriginCost& each : newBlocks.origins) made[sites.siteOf(each.origin)] += each.cost.bytes;
    std::map<SiteId, double> scales;
    for (const SiteGain& gain : gains) {
        if (gain.bytes() <= 0) continue;
        if (gain.holder.maps || made[gain.holder.site] == 0) {
            addOrigin(answer, gain.heaviest, {gain.bytes(), 0, 0});
        } else {
            scales[gain.holder.site] = gain.bytes() / made[gain.holder.site];
        }
    }
    for (const OriginCost& each : newBlocks.origins) {
        if (const double scale = scales[sites.siteOf(each.origin)]; scale > 0)
            addOrigin(answer, each.origin, {each.cost.bytes * scale, each.cost.blocks * scale, 0});
    }
    sortOrigins(answer);
    return answer;
}

void listGrowth(const Sites& sites, const Question& question, size_t limit, SiteListing& found,
                const Progress& progress) {
    std::vector<SiteGain>& gains = found.gains;
    gains = gainsBetween(sites, question.from.value_or(sites.heap().summary().begin), question.to,
                         question.filter, progress);
    for (const SiteGain& gain : gains)
        (gain.bytes() > 0 ? found.gained : found.lost) += std::abs(gain.bytes());
    found.answer = answerOfGains(sites, gains, ask(sites, question, progress));
    gains.resize(std::min(gains.size(), limit));
}

}  // namespace

Measure measureOf(Listing listing) {
    constexpr std::array kMeasures = {Measure::Pinned,     Measure::Live,      Measure::Live,
                                      Measure::Live,       Measure::Live,      Measure::Peak,
                                      Measure::NeverFreed, Measure::Allocated, Measure::ShortLived};
    return kMeasures.at(raw(listing));
}

std::vector<float> paddingOfBlocks(const Heap& heap, const Census& census) {
    const HeapLayout layout(heap.reader().properties(), heap.stream());
    const Residency none;
    ResidentCursor pages((census.residency ? *census.residency : none).sample.resident);
    std::vector<float> padding;
    padding.reserve(census.blocks.size());
    for (const LiveBlock& block : census.blocks) {
        const AddressRange footprint = layout.footprint(block);
        padding.push_back(static_cast<float>(
            raw(excess(census.residency ? pages.bytesIn(footprint) : footprint.size(), block.size))));
    }
    return padding;
}

Answer answerBy(const Sites& sites, const Census& census, std::span<const float> weights,
                const BlockFilter& filter) {
    BlockMatcher matcher(sites, filter);
    CostTable table(sites.heap().stream());
    for (size_t i = 0; i < weights.size(); ++i) {
        if (weights[i] > 0 && matcher.matchesBlock(census.blocks[i], census.at))
            table.add(census.blocks[i], weights[i]);
    }
    Answer answer = table.answer();
    matcher.restrict(answer);
    return answer;
}

SiteListing listSites(const Sites& sites, Listing listing, Question question, size_t limit,
                      const Progress& progress) {
    question.measure = measureOf(listing);
    SiteListing found{listing, {}, {}};
    if (listing == Listing::Growth) {
        listGrowth(sites, question, limit, found, progress);
    } else if (listing == Listing::Padding) {
        const auto census = sites.heap().census(question.to, progress);
        found.answer = answerBy(sites, *census, paddingOfBlocks(sites.heap(), *census), question.filter);
    } else if (listing == Listing::Mappings) {
        found.mappings = mappingsMeeting(sites, question.to, question.filter, progress);
        for (const auto& [site, cost] : found.mappings)
            addOrigin(found.answer, cost.heaviest,
                      {real(cost.resident), static_cast<double>(cost.mappings), 0});
        sortOrigins(found.answer);
    } else {
        found.answer = ask(sites, question, progress);
    }
    if (listing == Listing::Pinned)
        found.pinning =
            pinningSites(sites, *sites.heap().census(question.to, progress), limit, question.filter);
    found.sites = bySite(sites, found.answer);
    if (countsBlocks(listing))
        std::ranges::stable_sort(found.sites, std::greater(),
                                 [](const SiteCost& site) { return site.cost.blocks; });
    found.sites.resize(std::min(found.sites.size(), limit));
    return found;
}

}  // namespace heapscape::analysis
