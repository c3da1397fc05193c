// Searches allocators and settings for less memory, within a time budget.
//
// Each candidate is replayed once. Those that no other beats in both memory and time, and the best that
// keeps the recorded allocator, are then replayed afresh, in rounds beside the recorded one, so that a
// lucky first run is not what gets reported.
#pragma once

#include "analysis/sites/sites.h"
#include "recorder/replay/experiment.h"

namespace heapscape::replay {

enum class GrowthEffect : uint8_t { NoGrowth, Stops, Slows, Continues };

struct Recommendation {
    analysis::Row row;
    std::vector<std::string> environment;    // NAME=VALUE
    std::optional<Nanoseconds> purgePeriod;  // the program must call malloc_trim(0) this often
    GrowthEffect growth;
    bool sharesArenas;
};

// What a pool for one pinning site would save at the end, once the allocator has been told to purge.
struct CodeChange {
    std::string function;
    Bytes before;
    Bytes after;
};

struct Advice {
    analysis::Comparison comparison;                // its one row is the allocator as recorded
    std::vector<Recommendation> recommendations{};  // least memory first; none if nothing helps
    std::vector<CodeChange> codeChanges{};
    size_t tried = 0;
    size_t untried = 0;  // for lack of time
    bool grows = false;  // as recorded
};

// The budget covers the replays. The trust check and one replay as recorded are made in any case.
Advice advise(std::shared_ptr<const TraceReader> reader, const analysis::Sites& sites, Nanoseconds budget,
              Pace pace, const analysis::Progress& progress);

}  // namespace heapscape::replay
