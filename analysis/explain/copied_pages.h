// A forked worker begins with its parent's pages, at no cost. The first write to one, by either of them,
// makes a second copy. So a page counts as copied if the parent had it at the fork, both have it now, and
// the worker shares it with nobody. Once the parent has gone, the worker's is the only one, and no copy.
#pragma once

#include "analysis/explain/finding.h"

namespace heapscape::analysis {

struct InheritedPages {
    Bytes shared{};
    Bytes copied{};
};

// At the worker's last page sample up to that time, or else its first. None if the stream is no fork, or if
// no sample from its parent's lifetime tells which pages are shared.
std::optional<InheritedPages> inheritedPages(const TraceReader& reader, const StreamInfo& worker,
                                             Nanoseconds time);

// Of the whole family of forks that the heap belongs to, by their samples up to that time. None unless it
// matters.
std::optional<Finding> copiedAfterFork(const Sites& sites, const Progress& progress,
                                       Nanoseconds until = Nanoseconds{UINT64_MAX});

}  // namespace heapscape::analysis
