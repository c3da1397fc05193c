// Bytes by site, and by arena, over a stretch of a stream: what a stacked chart draws.
//
// A short stretch is replayed, and gives the exact totals at any instants. A long one is read from the
// checkpoints within it, so that its cost does not grow with the events. As in an Answer, a caller's exact
// total is shared out among its sampled stacks.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

// A site that both allocates and maps is two holders.
struct Holder {
    SiteId site;
    bool maps = false;

    constexpr auto operator<=>(const Holder&) const = default;
};

struct SiteCourse {
    using Amounts = std::vector<float>;  // one for each instant

    std::vector<Instant> instants;
    // Live bytes of the blocks that meet the filter, and resident bytes of mappings.
    std::map<Holder, Amounts> holders;
    std::vector<Bytes> live;  // these two take no heed of the filter
    std::map<GroupId, Amounts> groups;
};

// Whether mappings meet the filter's conditions on blocks: they have no arena, thread, size class or age.
bool admitsMappings(const BlockFilter& filter);

// `instants` are in order, and there is at least one. For a long stretch, the course has others among them.
// Of the filter, ages are left out.
SiteCourse courseOf(const Sites& sites, std::span<const Instant> instants, BlockFilter filter,
                    const Progress& progress);

}  // namespace heapscape::analysis
