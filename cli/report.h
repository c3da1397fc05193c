// What `heapscape report` has worked out, and the two ways in which it prints that.
#pragma once

#include "analysis/layout_costs.h"
#include "analysis/verdict.h"

namespace heapscape::cli {

struct Report {
    // The answer to --by and the filters.
    struct Ranking {
        std::string measure;  // as --by names it
        analysis::Question question;
        analysis::Answer answer;
        std::vector<analysis::SiteCost> sites;
    };

    const analysis::Sites& sites;
    std::shared_ptr<const analysis::HeapSnapshot> snapshot{};
    // Whence every resident figure comes: the same, or that of the nearest page sample. Null if there is
    // none.
    std::shared_ptr<const analysis::HeapSnapshot> measured{};
    bool precedesTeardown = false;  // the snapshot is of the verdict's instant instead of the end
    analysis::Verdict verdict{};
    std::vector<analysis::PinningSite> pinning{};
    std::vector<analysis::SiteCost> largest{};  // by live bytes
    uint64_t sharedCacheLines = 0;
    std::optional<Ranking> ranking{};
    std::optional<analysis::LocalityTable> locality{};
    bool showSizeClasses = false;
    size_t top = 0;  // how many rows a list may have

    const analysis::Heap& heap() const { return sites.heap(); }
};

void printText(const Report& report);
void printJson(const Report& report);

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string jsonText(std::string_view text);

}  // namespace heapscape::cli
