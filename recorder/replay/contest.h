// One process replayed on several allocators, each several times: what `heapscape diff` and the window
// compare.
#pragma once

#include "recorder/replay/experiment.h"

namespace heapscape::replay {

struct ContestRules {
    // By default all that are installed, or the recorded one alone if something is isolated.
    std::vector<std::string> allocators{};
    bool leadsWithRecorded = false;       // even if allocators are given
    std::vector<std::string> labels{};    // for the allocators, in order
    std::vector<std::string> isolated{};  // each allocator gets a second row, with a pool for these functions
    uint64_t rounds = 3;
    Pace pace = Pace::Auto;
    analysis::Scope::Bounds bounds{};
    // Where to keep a row's trace; empty for nowhere. It is asked for every row before the rounds begin.
    std::function<std::filesystem::path(size_t row, const std::string& label)> keepAs{};
    Overwrite overwrite = Overwrite::No;
};

analysis::Comparison holdContest(const std::shared_ptr<const TraceReader>& reader, const analysis::Heap& heap,
                                 const ContestRules& rules, const analysis::Progress& progress);

}  // namespace heapscape::replay
