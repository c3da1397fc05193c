// Sites ranked for a reader to choose from: by one of the measures of query.h, or by what takes more than
// one question, which is growth, padding and the program's own mappings.
#pragma once

#include "analysis/sites/mapping_history.h"
#include "analysis/sites/pinning.h"
#include "analysis/sites/site_course.h"

namespace heapscape::analysis {

enum class Listing : uint8_t {
    Pinned,
    Live,
    Growth,    // what each site holds at `to`, less what it held at `from`; mappings count as far as resident
    Padding,   // of the blocks that are live at `to`
    Mappings,  // resident at `to`
    Peak,
    NeverFreed,
    Allocated,
    ShortLived,
};

// The measure whose blocks a listing speaks of.
Measure measureOf(Listing listing);
// The two that count are ranked by blocks, and the others by bytes.
constexpr bool countsBlocks(Listing listing) {
    return listing == Listing::Allocated || listing == Listing::ShortLived;
}
// Whether it looks at one instant, and not at a stretch.
constexpr bool isOfInstant(Listing listing) {
    return listing <= Listing::Mappings && listing != Listing::Growth;
}

struct SiteGain {
    Holder holder;
    Origin heaviest;
    double before = 0;
    double after = 0;
    bool estimated = false;

    double bytes() const { return after - before; }
};

struct SiteListing {
    Listing listing = Listing::Live;
    Answer answer;                // for growth, of the sites that gained
    std::vector<SiteCost> sites;  // of the answer
    // One of these, for the listings that have more to tell. The last has the greatest change first,
    // whether gain or loss.
    std::vector<PinningSite> pinning{};
    MappingCosts mappings{};
    std::vector<SiteGain> gains{};
    double gained = 0;  // of all sites, listed or not
    double lost = 0;
};

// The question's own measure is ignored. No list is longer than `limit`.
SiteListing listSites(const Sites& sites, Listing listing, Question question, size_t limit,
                      const Progress& progress);

// For each of the census's blocks, what the allocator adds to it, as far as that is resident.
std::vector<float> paddingOfBlocks(const Heap& heap, const Census& census);
// The census's blocks that meet the filter, by a weight for each.
Answer answerBy(const Sites& sites, const Census& census, std::span<const float> weights,
                const BlockFilter& filter);

}  // namespace heapscape::analysis
