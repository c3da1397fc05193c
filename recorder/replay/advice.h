// Searches allocators and settings for less memory, within a time budget.
//
// Each candidate is replayed once, and given up as soon as it is far above the recorded peak. For each
// kind of change, the first that does nearly as well as the best is then replayed again, and timed.
#pragma once

#include "analysis/explain/finding.h"
#include "recorder/replay/experiment.h"
#include "recorder/replay/savings.h"

namespace heapscape::replay {

enum class GrowthEffect : uint8_t { NoGrowth, Stops, Slows, Continues };

struct Recommendation {
    analysis::Row row;
    Savings savings;
    std::vector<std::string> environment;    // NAME=VALUE
    std::optional<Nanoseconds> purgePeriod;  // the program must call malloc_trim(0) this often
    GrowthEffect growth;
    bool sharesArenas;
    std::string build{};  // what to change there, if the allocator is linked in
};

// What a pool for one pinning site would save at the end, once the allocator has been told to purge. In a
// service, this is of the largest process.
struct CodeChange {
    std::string function;
    Bytes before;
    Bytes after;
};

struct Advice {
    analysis::Comparison comparison;                // its one row is the allocator as recorded
    std::vector<Recommendation> recommendations{};  // the one to try comes first; none if nothing helps
    std::vector<CodeChange> codeChanges{};
    // The report's findings of waste, where replays fail or lack the history that made it.
    std::vector<analysis::Finding> unreplayed{};
    size_t tried = 0;
    size_t untried = 0;  // for lack of time
    bool grows = false;  // as recorded
};

struct AdviceOptions {
    Nanoseconds budget;  // for the replays; the trust check and one replay as recorded are made in any case
    Pace pace = Pace::Auto;
    std::vector<std::string> allocators{};  // beside the installed ones, or the recorded one's own library
};

// `sites` are of the scope's first member.
Advice advise(const std::shared_ptr<const TraceReader>& reader, const analysis::Scope& scope,
              const analysis::Sites& sites, const AdviceOptions& options, const analysis::Progress& progress);

}  // namespace heapscape::replay
