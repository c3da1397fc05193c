// The report's part on who holds the blocks, for a trace that has a pointer scan.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/base/text_page.h"
#include "analysis/sites/holder_tree.h"

namespace heapscape::analysis {

struct HoldersReport {
    HoldersReport() = default;
    // Of the last scan up to the instant, with at most `top` rows in each list.
    HoldersReport(const Sites& sites, Instant at, size_t top);

    std::optional<HolderTree> tree;
    bool isDamaged = false;
    size_t top = 0;
    std::vector<HolderBranch> roots;  // most bytes first
    std::vector<HolderBranch> lost;   // the heads of the structures to which no pointer was found
};

// Nothing if there is no scan.
void printHolders(TextPage& page, const Sites& sites, const HoldersReport& report);
// Adds the keys "unreachable", "holders" and "pointer_scan".
void addHolders(const Sites& sites, const HoldersReport& report, nlohmann::ordered_json& json);

}  // namespace heapscape::analysis
