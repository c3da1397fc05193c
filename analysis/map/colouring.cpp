#include "analysis/map/colouring.h"

#include <tsl/robin_set.h>

#include "analysis/base/wording.h"
#include "analysis/index/stack_profile.h"
#include "analysis/sites/function_names.h"
#include "analysis/sites/stack_odds.h"

namespace heapscape::map {
namespace {

using analysis::GroupId;
using analysis::LiveBlock;

// Gives the members their hues in turn. `idOf` names a block's member.
template <typename IdOf>
Classifier inTurn(const std::vector<std::pair<uint32_t, std::string>>& members, const char* nobody,
                  IdOf idOf) {
    Classifier classifier;
    tsl::robin_map<uint32_t, size_t> places;
    for (const auto& [id, name] : members) {
        const size_t number = places.size();
        places[id] = number % kHues;
        if (number < kHues) classifier.categories.push_back({name, number});
    }
    for (size_t hue = 0; hue + kHues < members.size() && hue < kHues; ++hue) {
        classifier.categories[hue].name += " +" + std::to_string((members.size() - hue - 1) / kHues);
    }
    const size_t rest = classifier.categories.size();
    classifier.categories.push_back({nobody, kOtherHue});
    classifier.categoryOf = [places, rest, idOf](const LiveBlock& block) {
        const auto place = places.find(idOf(block));
        return place == places.end() ? rest : place->second;
    };
    return classifier;
}

std::vector<std::pair<uint32_t, std::string>> groupsOf(const analysis::Heap& heap,
                                                       analysis::Grouping grouping) {
    std::vector<std::pair<uint32_t, std::string>> members;
    if (heap.summary().grouping != grouping) return members;
    for (const analysis::GroupSeries& group : heap.timeline().groups) {
        if (group.id != GroupId::None) members.emplace_back(raw(group.id), heap.groupName(group.id));
    }
    return members;
}

Classifier byThread(const analysis::Heap& heap) {
    auto members = groupsOf(heap, analysis::Grouping::ByThread);
    if (members.empty()) {
        for (const auto& [id, thread] : heap.threads()) {
            members.emplace_back(raw(id), analysis::threadName(thread));
        }
    }
    return inTurn(members, "unknown thread", [](const LiveBlock& block) { return raw(block.thread); });
}

Classifier bySize() {
    static constexpr std::array<uint64_t, kHues - 1> kLimits = {16,      64,       256,    1 << 10,
                                                                4 << 10, 32 << 10, 1 << 20};
    static constexpr std::array<const char*, kHues> kNames = {"≤ 16 B",  "≤ 64 B",   "≤ 256 B", "≤ 1 KiB",
                                                              "≤ 4 KiB", "≤ 32 KiB", "≤ 1 MiB", "larger"};
    Classifier classifier;
    for (size_t hue = 0; hue < kHues; ++hue) classifier.categories.push_back({kNames[hue], hue});
    classifier.categoryOf = [](const LiveBlock& block) {
        return static_cast<size_t>(std::lower_bound(kLimits.begin(), kLimits.end(), raw(block.size)) -
                                   kLimits.begin());
    };
    return classifier;
}

Classifier bySite(const analysis::Sites& sites, Instant at, const analysis::Progress& progress) {
    const std::vector<analysis::SiteId> main = mainSites(sites, at, progress);
    Classifier classifier;
    for (const analysis::SiteId site : main) {
        const SourceLine line = sites.lineOf(site);
        const std::string place = line.line == 0 ? "" : ":" + std::to_string(line.line);
        classifier.categories.push_back(
            {analysis::shortName(line.function, 28) + place, classifier.categories.size()});
    }
    classifier.categories.push_back({"other sites", kOtherHue});
    classifier.categories.push_back({"no stack taken", kUnknownHue});
    auto categoryOf = [&sites, main, known = tsl::robin_map<uint64_t, size_t, MixedHash>()](
                          analysis::Origin origin) mutable {
        const auto [entry, isNew] = known.try_emplace(origin.key());
        if (isNew) {
            const analysis::SiteId site = sites.siteOf(origin);
            const bool unknown =
                site.frame == FrameId::None || (origin.stack == StackId::None && sites.isWrapper(site));
            entry.value() =
                unknown ? main.size() + 1
                        : static_cast<size_t>(std::find(main.begin(), main.end(), site) - main.begin());
        }
        return entry->second;
    };
    const auto odds =
        std::make_shared<analysis::StackOdds>(sites.heap(), *sites.heap().census(at, progress), categoryOf);
    classifier.categoryOf = [categoryOf, odds](const LiveBlock& block) mutable {
        const auto guess = block.stack == StackId::None ? odds->likeliestKind(block) : std::nullopt;
        return guess ? *guess : categoryOf({block.caller, block.stack});
    };
    return classifier;
}

}  // namespace

std::vector<analysis::SiteId> mainSites(const analysis::Sites& sites, Instant at,
                                        const analysis::Progress& progress) {
    std::map<analysis::SiteId, double> weights;
    for (const auto measure : {analysis::Measure::Live, analysis::Measure::Pinned}) {
        for (const analysis::SiteCost& cost :
             bySite(sites, ask(sites, {.measure = measure, .to = at}, progress))) {
            if (cost.site.frame != FrameId::None && !sites.isWrapper(cost.site))
                weights[cost.site] += cost.cost.bytes;
        }
    }
    std::vector<analysis::SiteId> main;
    for (const auto& weight : weights) main.push_back(weight.first);
    std::stable_sort(main.begin(), main.end(), [&](auto a, auto b) { return weights[a] > weights[b]; });
    main.resize(std::min(main.size(), kHues));
    return main;
}

Classifier classifierFor(const HeapMap& map, Colouring colouring, Instant at,
                         const analysis::Progress& progress) {
    Classifier classifier;
    if (colouring == Colouring::Arena) {
        classifier = inTurn(groupsOf(map.heap(), analysis::Grouping::ByArena), "not in an arena",
                            [](const LiveBlock& block) { return raw(block.arena); });
    }
    if (colouring == Colouring::Thread) classifier = byThread(map.heap());
    if (colouring == Colouring::SizeClass) classifier = bySize();
    if (colouring == Colouring::Site) classifier = bySite(map.sites(), at, progress);
    classifier.colouring = colouring;
    return classifier;
}

void addFilter(Classifier& classifier, const HeapMap& map, const analysis::BlockFilter& filter, Instant at) {
    if (filter == analysis::BlockFilter{}) return;
    analysis::BlockMatcher matcher(map.sites(), filter);
    tsl::robin_set<FrameId> callers;
    for (const analysis::StackProfile& profile : map.heap().stackProfiles()) {
        if (matcher.matchesOrigin({profile.caller, profile.stack})) callers.insert(profile.caller);
    }
    const bool timed = filter.age != analysis::Bounds<Nanoseconds>{};
    classifier.lights = [&heap = map.heap(), matcher, callers, at, timed](
                            const LiveBlock& block, std::optional<EventNumber> died) mutable {
        const bool surely = matcher.matchesOrigin({block.caller, block.stack});
        if (!surely && (block.stack != StackId::None || !callers.contains(block.caller))) return Light::No;
        const bool liveThen = (block.inherited || block.born() < at.event) && (!died || *died >= at.event);
        Instant until = liveThen ? at : heap.summary().end;
        // Looking up the time costs more than all the rest.
        if (!liveThen && died) until = timed ? heap.atEvent(*died) : Instant{*died, {}};
        if (!matcher.matchesBlock(block, until)) return Light::No;
        return surely ? Light::Yes : Light::Perhaps;
    };
}

void addChances(Classifier& classifier, const HeapMap& map, const analysis::BlockFilter& filter, Instant at,
                const analysis::Progress& progress) {
    if (map.heap().stream().stacks != StackMode::Sampled || (!filter.site && filter.function.empty())) return;
    analysis::BlockMatcher matcher(map.sites(), filter);
    const auto odds = std::make_shared<analysis::StackOdds>(
        map.heap(), *map.heap().census(at, progress),
        [&](analysis::Origin origin) -> size_t { return matcher.matchesOrigin(origin) ? 1 : 0; });
    classifier.chanceOf = [odds](const LiveBlock& block) { return odds->chanceOf(1, block); };
}

size_t hueOfGroup(const analysis::Heap& heap, GroupId group) {
    if (group == GroupId::None) return kOtherHue;
    const auto& groups = heap.timeline().groups;
    const auto before = [&](const analysis::GroupSeries& each) { return each.id < group; };
    return static_cast<size_t>(std::partition_point(groups.begin(), groups.end(), before) - groups.begin()) %
           kHues;
}

}  // namespace heapscape::map
