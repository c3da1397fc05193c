#include "analysis/sites/site_course.h"

#include "analysis/index/checkpoint.h"
#include "analysis/sites/cost_table.h"
#include "analysis/sites/mapping_history.h"

namespace heapscape::analysis {
namespace {

// Each of the two ways then takes a few seconds at most.
constexpr uint64_t kMostEventsReplayed = 25'000'000;
constexpr uint64_t kMostBlocksVisited = 50'000'000;
constexpr size_t kLeastCheckpoints = 8;

// Sums to which blocks can be added, and from which they can be taken again.
class RunningCosts {
public:
    RunningCosts(const Sites& sites, const BlockFilter& filter)
        : sites_(sites),
          matcher_(sites, filter),
          isFiltered_(filter != BlockFilter{}),
          weights_(sites.heap().stream()) {}

    void change(const LiveBlock& block, double sign) {
        const uint64_t blocks = regions_.weightOf(block.address, block.size);
        const double bytes = sign * real(block.size) * static_cast<double>(blocks);
        groups_[raw(groupOf(sites_.heap().summary().grouping, block.arena, block.thread))] += bytes;
        if (isFiltered_ && !matcher_.matchesBlock(block, {block.born(), {}})) return;
        const size_t direct = partOf({block.caller});
        callers_[parts_[direct].caller].exact += bytes;
        if (block.stack == StackId::None) return;
        Part& part = parts_[partOf({block.caller, block.stack})];
        const double weighted = bytes * weights_.weightOf(block);
        part.weighted += weighted;
        callers_[part.caller].weighted += weighted;
    }

    void clear() {
        groups_.clear();
        for (Part& part : parts_) part.weighted = 0;
        for (Caller& caller : callers_) caller = {};
    }

    void addPoint(Instant at, SiteCourse& course) const {
        const size_t point = course.instants.size();
        course.instants.push_back(at);
        const auto add = [point](SiteCourse::Amounts& amounts, double bytes) {
            amounts.resize(point + 1);
            amounts[point] += static_cast<float>(bytes);
        };
        double live = 0;
        for (const auto& [group, bytes] : groups_) {
            live += bytes;
            add(course.groups[static_cast<GroupId>(group)], bytes);
        }
        course.live.push_back(wholeBytes(live));
        for (const Part& part : parts_) {
            // Less than a byte is what rounding leaves of blocks that have gone.
            const Caller& caller = callers_[part.caller];
            const double share = caller.weighted >= 0.5 ? part.weighted / caller.weighted
                                 : part.isDirect        ? 1
                                                        : 0;
            if (part.matches && share * caller.exact >= 0.5)
                add(course.holders[{part.site}], share * caller.exact);
        }
    }

private:
    struct Caller {
        double exact = 0;
        double weighted = 0;
    };
    // A caller's stacks that have one site.
    struct Part {
        size_t caller;
        SiteId site;
        bool matches;
        bool isDirect;  // it stands for the caller while none of its blocks has a stack
        double weighted = 0;
    };

    size_t partOf(Origin origin) {
        if (const auto known = origins_.find(origin.key()); known != origins_.end()) return known->second;
        const size_t caller = callerPlaces_.try_emplace(origin.caller, callers_.size()).first->second;
        callers_.resize(callerPlaces_.size());
        const Part part{caller, sites_.siteOf(origin), matcher_.matchesOrigin(origin),
                        origin.stack == StackId::None};
        const auto [place, isNew] =
            partPlaces_.try_emplace({caller, part.site, part.matches, part.isDirect}, parts_.size());
        if (isNew) parts_.push_back(part);
        return origins_[origin.key()] = place->second;
    }

    const Sites& sites_;
    BlockMatcher matcher_;
    bool isFiltered_;
    CostTable weights_;
    RegionSample regions_ = sites_.heap().summary().sample;
    tsl::robin_map<uint64_t, double, MixedHash> groups_;
    std::vector<Caller> callers_;
    std::vector<Part> parts_;
    tsl::robin_map<uint64_t, size_t, MixedHash> origins_;
    std::map<FrameId, size_t> callerPlaces_;
    std::map<std::tuple<size_t, SiteId, bool, bool>, size_t> partPlaces_;
};

void replayThrough(const Heap& heap, std::span<const Instant> instants, RunningCosts& costs,
                   SiteCourse& course, const Progress& progress) {
    // The replay's own progress would start afresh at each instant.
    size_t done = 0;
    const Progress overall(
        [&](std::string_view, double) { progress.update("Charting", done, instants.size()); });
    Heap::Replay replay(heap, instants.front().event, overall);
    costs.clear();
    for (const LiveBlock& block : replay.live().sorted()) costs.change(block, 1);
    for (const Instant at : instants) {
        while (const Batch* batch = replay.next(at.event)) {
            for (const Departure& departure : batch->departures) costs.change(departure.block, -1);
            for (const uint32_t made : batch->survivors) {
                if (batch->endedAt[made] == Batch::kSurvives) costs.change(batch->blockAt(made), 1);
            }
        }
        costs.addPoint(at, course);
        ++done;
    }
}

// Evenly spread, and as many as can be afforded. The first may lie before the stretch.
std::vector<Checkpoint> checkpointsFor(const Heap& heap, std::span<const Instant> instants) {
    std::vector<Checkpoint> all;
    uint64_t blocks = 0;
    for (const Instant at : instants) {
        const Checkpoint& checkpoint = heap.checkpointBefore(at.event);
        if (!all.empty() && all.back().at == checkpoint.at) continue;
        all.push_back(checkpoint);
        blocks += checkpoint.liveBlocks;
    }
    const size_t stride =
        std::min(blocks / kMostBlocksVisited + 1, std::max<size_t>(all.size() / kLeastCheckpoints, 1));
    std::vector<Checkpoint> chosen;
    for (size_t i = 0; i < all.size(); i += stride) chosen.push_back(all[i]);
    return chosen;
}

void addMappings(const Sites& sites, const BlockFilter& filter, SiteCourse& course,
                 const Progress& progress) {
    BlockMatcher matcher(sites, filter);
    const std::vector<MappingCosts> costs = mappingCostsAt(sites, course.instants, progress);
    for (size_t point = 0; point < costs.size(); ++point) {
        for (const auto& [site, cost] : costs[point]) {
            if (cost.resident == Bytes{} || !matcher.matchesOrigin(cost.heaviest)) continue;
            SiteCourse::Amounts& amounts = course.holders[{site, true}];
            amounts.resize(costs.size());
            amounts[point] = static_cast<float>(raw(cost.resident));
        }
    }
}

}  // namespace

bool admitsMappings(const BlockFilter& filter) {
    return filter == BlockFilter{.function = filter.function, .site = filter.site};
}

SiteCourse courseOf(const Sites& sites, std::span<const Instant> instants, BlockFilter filter,
                    const Progress& progress) {
    const Heap& heap = sites.heap();
    filter.age = {};
    filter.ageInEvents = {};
    RunningCosts costs(sites, filter);
    SiteCourse course;
    std::vector<Checkpoint> checkpoints;
    if (instants.back().event - instants.front().event > kMostEventsReplayed)
        checkpoints = checkpointsFor(heap, instants);
    if (checkpoints.size() >= kLeastCheckpoints) {
        for (const Checkpoint& checkpoint : checkpoints) {
            costs.clear();
            visitCheckpointBlocks(heap.index(), checkpoint, {Address{}, Address{UINT64_MAX}},
                                  [&](std::span<const LiveBlock> blocks) {
                                      progress.update("Charting", course.instants.size(), checkpoints.size());
                                      for (const LiveBlock& block : blocks) costs.change(block, 1);
                                  });
            costs.addPoint(checkpoint.at, course);
        }
        instants = instants.last(1);
    }
    replayThrough(heap, instants, costs, course, progress);
    if (admitsMappings(filter)) addMappings(sites, filter, course, progress);
    for (auto& [holder, amounts] : course.holders) amounts.resize(course.instants.size());
    for (auto& [group, amounts] : course.groups) amounts.resize(course.instants.size());
    return course;
}

}  // namespace heapscape::analysis
