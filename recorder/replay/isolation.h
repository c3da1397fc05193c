// Which allocations a what-if replay takes out of the heap.
#pragma once

#include "analysis/sites/query.h"
#include "recorder/replay/script.h"

namespace heapscape::replay {

// The script of a heap, with the small blocks that pass any of the filters in a pool. Throws Error unless
// the trace has every stack.
Script writeIsolatingScript(std::shared_ptr<const TraceReader> reader, const analysis::Sites& sites,
                            const std::vector<analysis::BlockFilter>& filters,
                            const analysis::Progress& progress);

// The same for each --isolate FUNCTION. Throws Error too if that isolates nothing.
Script writeScriptIsolatingFunctions(const std::shared_ptr<const TraceReader>& reader,
                                     const analysis::Sites& sites, const std::vector<std::string>& functions,
                                     const analysis::Progress& progress);

}  // namespace heapscape::replay
