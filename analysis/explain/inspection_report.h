// What the report says of an inspection in place of a run's history: how it was made, what grew from the
// first one to the last, and the kernel's mappings where the blocks are unknown.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/base/text_page.h"
#include "analysis/sites/resident_sites.h"

namespace heapscape::analysis {

struct KindGain {
    SiteCost now;
    Bytes bytes;
    int64_t blocks = 0;
};

// From the first inspection to that of the census, most bytes first. None if that is the first.
std::optional<std::vector<KindGain>> kindsThatGrew(const Sites& sites, const Census& census, size_t top,
                                                   const Progress& progress);

struct Report;

void printInspections(TextPage& page, const Report& report);
void printByMapping(TextPage& page, const Report& report);
void printGains(TextPage& page, const Report& report);

// Adds the key `inspection`, and for one makes null all that only a recording can tell.
void addInspection(const Report& report, nlohmann::ordered_json& json);

}  // namespace heapscape::analysis
