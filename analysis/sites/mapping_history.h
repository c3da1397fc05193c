// The program's own mappings over time. They come from notes and page samples, so no event is read.
#pragma once

#include "analysis/sites/resident_sites.h"

namespace heapscape::analysis {

// What a site's mappings cost the process. Pages of a file that were only read cost nothing.
struct MappingCost {
    Origin heaviest;
    uint64_t mappings = 0;
    Bytes mapped{};
    Bytes resident{};
};
using MappingCosts = std::map<SiteId, MappingCost>;

MappingCosts mappingCosts(const Sites& sites, std::span<const OwnSpan> spans);
// One for each instant, which must be in order. As in a census, the mappings lie over the nearest page
// sample.
std::vector<MappingCosts> mappingCostsAt(const Sites& sites, std::span<const Instant> instants,
                                         const Progress& progress);

// A mapping that is partly given back ends, and what is left of it begins a new life.
struct MappingLife {
    AddressRange range;
    Origin origin;
    Instant born{};
    std::optional<Instant> died{};
};

struct MappingLives {
    std::vector<MappingLife> lives;  // in order of birth
    uint64_t leftOut = 0;            // the briefest, where there are very many
};

MappingLives mappingLives(const Heap& heap, const Progress& progress);

}  // namespace heapscape::analysis
