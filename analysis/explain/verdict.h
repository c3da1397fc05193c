// Why a process is as large as it is: its findings, most harmful first, and one word for the first of them.
#pragma once

#include "analysis/explain/finding.h"

namespace heapscape::analysis {

// One of the heaps of a process that has several allocators.
struct HeapSize {
    std::string name;  // as --pool takes it, and not yet safe for a terminal
    std::string allocator;
    bool isShown = false;
    std::optional<Bytes> live{};
    std::optional<Bytes> resident{};
    Bytes liveMargin{};  // where regions were sampled
    Bytes residentMargin{};
};

struct Verdict {
    std::optional<VerdictKind> kind;  // none where the trace cannot tell, as when its sample is stale
    Instant at{};
    std::vector<std::string> remarks{};    // on the instant, and on what was not seen; safe for a terminal
    std::vector<Finding> findings{};       // those that matter, so a healthy heap has none
    std::optional<std::string> onNames{};  // how to get the names and lines that the findings lack
    std::vector<HeapSize> heaps{};         // empty unless there are several; the findings are of all

    // The remarks and the findings, as running text.
    std::vector<std::string> sentences() const;
};

// Of an instant, or by default of the run: see shutdown.h. It costs a few censuses.
Verdict judge(const Sites& sites, std::optional<Instant> at, const Progress& progress);

}  // namespace heapscape::analysis
