// Which sites keep holes resident. A block pins the holes of the pages or the slab that it lies on, and
// blocks that share those share the holes equally.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

enum class PinningCause : uint8_t {
    Mixed,    // its survivors lie among other sites' released blocks: allocating them apart helps
    Thinned,  // its own releases made the holes: only moving the survivors helps
    Unknown,  // too few releases beside its survivors have a known site
};

// As in `report --json`.
std::string_view nameOf(PinningCause cause);
// For people: what the blocks lie among, such as "its own freed blocks".
std::string describeNeighbours(PinningCause cause);

struct PinningSite {
    SiteId site;
    Origin heaviest;
    Bytes pinned{};
    Bytes live{};
    uint64_t blocks = 0;
    bool estimated = false;  // from sampled stacks or regions
    Bytes margin{};          // half the width of the 95% interval of pinned
    // Of the blocks that pin, weighed by what they pin.
    std::optional<Nanoseconds> medianAge{};
    uint64_t medianAgeInEvents = 0;
    std::vector<Bytes> sizeClasses{};  // the main ones, most pinned first
    PinningCause cause = PinningCause::Unknown;
    Bytes compacted{};  // the pages that its blocks would fill if they lay together
};

// The sites of a census's blocks, by a measure of the caller's, which is asked in address order. Most first.
std::vector<SiteCost> rankSites(const Sites& sites, const Census& census,
                                const std::function<double(size_t block)>& bytesOf);

// Every site with live blocks, most bytes first.
std::vector<SiteCost> liveSites(const Sites& sites, const Census& census, const BlockFilter& filter = {});

// The `limit` sites that pin most, largest first. None if the census has no residency.
std::vector<PinningSite> pinningSites(const Sites& sites, const Census& census, size_t limit,
                                      const BlockFilter& filter = {});

}  // namespace heapscape::analysis
