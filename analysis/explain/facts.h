// What the rules of rules/ share: the heap at the instant that is judged, and how its allocator was set up.
#pragma once

#include "analysis/explain/finding.h"
#include "analysis/explain/trend.h"
#include "formats/allocator_settings.h"

namespace heapscape::analysis {

class Facts {
public:
    Facts(const Sites& sites, Instant at, const Progress& progress);

    const Sites& sites;
    const Heap& heap;
    const Instant at;
    const Progress& progress;
    const std::shared_ptr<const Census> census;  // of `at`
    // Whence resident figures come: the same, or that of the nearest page sample. Null if that is stale.
    const std::shared_ptr<const Census> measured;
    AllocatorSettings settings;
    uint64_t trims = 0;  // the program's own calls that give free pages back, so far

    // Whether only some regions were recorded, so that a block may lie where none is known.
    bool isSample() const { return !heap.summary().sample.isWhole(); }
    // "only one region in 16 was recorded"
    std::string sampleClause() const;
    // None for a rise that the choice of regions could have made. Of live bytes, unless a margin is given.
    std::optional<Rise> beyondChance(std::optional<Rise> rise, std::optional<Bytes> margin = {}) const;

    // These need `measured`.
    const Residency& residency() const { return measured->residency.value(); }
    const ResidentSplit& split() const { return residency().point.split; }
    // Whether so many resident bytes are worth a finding, if they do not grow.
    bool isLarge(Bytes bytes) const;

    // The gradual growth of a part of resident memory.
    std::optional<Rise> growthOf(
        const std::function<std::optional<Bytes>(const SplitPoint&)>& amountOf) const;
    // Whether the heap grows by this part of it. Waste that only takes the place of freed data does not.
    bool growsBy(Bytes ResidentSplit::*part) const;
    // "parse (reader.c:12) < load < main"
    std::string describe(Origin origin) const;
};

// None for blocks of which the trace knows no caller.
std::optional<Origin> ifKnown(Origin origin);

}  // namespace heapscape::analysis
