// The assembled report: all that `heapscape report` and the viewer say of a heap, as figures, text or JSON.
#pragma once

#include "analysis/explain/history_report.h"
#include "analysis/explain/holders_report.h"
#include "analysis/explain/inspection_report.h"
#include "analysis/explain/tree.h"
#include "analysis/explain/tree_heaps.h"
#include "analysis/explain/verdict.h"
#include "analysis/sites/layout_costs.h"
#include "analysis/sites/pinning.h"
#include "analysis/sites/resident_sites.h"

namespace heapscape::analysis {

struct ReportRequest {
    std::optional<Instant> at{};         // by default the end, or the instant that the verdict speaks of
    std::optional<Question> question{};  // ranks sites instead of giving a verdict
    std::string measure{};               // the question's, as --by names it
    bool whole = false;                  // everything that JSON has, whether there is a question or not
    bool figuresAreJudged = false;       // even so, figures are of the verdict's instant, as in the text
    bool sizeClasses = false;
    bool layout = false;
    const TreeHeaps* heaps = nullptr;  // if given, the question is put to all of them
    std::optional<size_t> top{};       // how many rows a list may have
};

struct Report {
    // The answer to --by and the filters.
    struct Ranking {
        std::string measure;  // as --by names it
        Question question;
        Answer answer;
        std::vector<SiteCost> sites;
        std::string scope{};  // the processes, if it spans the tree
    };

    const Sites& sites;
    std::shared_ptr<const Census> census{};
    // Whence every resident figure comes: the same, or that of the nearest page sample. Null if there is
    // none.
    std::shared_ptr<const Census> measured{};
    bool precedesShutdown = false;  // the census is of the verdict's instant instead of the end
    Verdict verdict{};
    std::vector<PinningSite> pinning{};
    std::vector<BlockSite> largest{};
    std::vector<MappingSite> mappings{};  // these two are of `measured`, or the first of the whole tree
    std::vector<BackedFile> files{};
    std::optional<uint64_t> sharedCacheLines{};  // none where regions were sampled
    Bytes peakLiveMargin{};
    std::optional<Ranking> ranking{};
    std::optional<LocalityTable> locality{};
    Tree tree{};
    HistoryReport history{};
    std::optional<std::vector<KindGain>> gains{};  // of an inspection that is not the first
    HoldersReport holders{};
    bool showSizeClasses = false;
    size_t top = 0;  // how many rows a list may have

    const Heap& heap() const { return sites.heap(); }
};

Report assembleReport(const Sites& sites, const ReportRequest& request, const Progress& progress);

std::string reportText(const Report& report);
std::string reportJson(const Report& report);

// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string jsonText(std::string_view text);

}  // namespace heapscape::analysis
