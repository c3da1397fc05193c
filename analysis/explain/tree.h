// The whole service: all the processes of a trace, their total over time, and a verdict on each.
//
// Sizes come from notes, and are known for every process. A verdict takes a pass over the process's events
// and its parent's, so only the largest get one, and a tree of thousands costs little more than a small one.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/base/text_page.h"
#include "analysis/explain/copied_pages.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/explain/verdict.h"

namespace heapscape::analysis {

constexpr size_t kMostProcessesJudged = 32;

struct JudgedProcess {
    Verdict verdict;
    std::vector<std::optional<SourceLine>> sites{};  // one for each finding
    std::optional<Bytes> live{};                     // these two at the instant that was judged
    std::optional<ResidentSplit> split{};
    bool isDamaged = false;
    RegionSample sample{};
    Bytes liveMargin{};
    bool knowsGrowth = true;
};

struct TreeProcess {
    int64_t pid = 0;
    std::optional<int64_t> parent{};
    std::vector<const StreamInfo*> heaps{};  // its images and their pools, in order
    const StreamInfo* image = nullptr;       // the one that the rest speaks of: the largest
    std::string title{};                     // as the trace has it, so not yet safe for a terminal
    // At the tree's peak, or at its own if it did not count then.
    bool countsAtPeak = false;
    std::optional<Bytes> resident{};
    std::optional<Bytes> proportional{};
    std::optional<InheritedPages> inherited{};
    std::optional<Bytes> lastProportional{};  // none once it has ended
    std::optional<Bytes> peakResident{};
    std::optional<JudgedProcess> judged{};

    std::optional<VerdictKind> verdict() const { return judged ? judged->verdict.kind : std::nullopt; }
};

// It must not outlive the heap that it was surveyed from.
struct Tree {
    const TraceReader* reader = nullptr;
    StreamId shown = StreamId::None;
    std::vector<TreeProcess> processes{};  // in order of their start
    std::vector<TreeSizes::Total> totals{};
    std::optional<TreeSizes::Total> peak{};
    std::optional<Bytes> limit{};  // the control group's

    std::optional<Bytes> endBytes() const {
        return totals.empty() ? std::nullopt : std::optional(totals.back().bytes);
    }
};

struct TreeRequest {
    const Verdict* verdict = nullptr;  // on the heap that is shown. Without it, no process is judged
    std::optional<Instant> at{};       // of that heap, for the verdicts. Sizes are of the whole run
    size_t top = 0;                    // judges this many if that is more than kMostProcessesJudged
};

Tree surveyTree(const Sites& shown, const TreeRequest& request, const Progress& progress);
// Where the process shown has no finding, and others have some that matter to the total: the worst of them.
const TreeProcess* sickerThanShown(const Tree& tree);

// The opening of a report: the total, the table of processes, and any finding elsewhere that is worse than
// those of the process shown. Nothing for a lone process.
void printTree(TextPage& page, const Tree& tree, size_t top);
// The end of a report: the heaps that the opening has not named.
void printOtherHeaps(TextPage& page, const Tree& tree, size_t top);
// Adds the keys `tree` and `processes`.
void addTree(const Tree& tree, nlohmann::ordered_json& json);

}  // namespace heapscape::analysis
