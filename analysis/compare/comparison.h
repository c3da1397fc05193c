// The result of a diff: rows of figures, each an allocator or a trace, held against the first.
#pragma once

#include <algorithm>

#include "analysis/compare/figures.h"
#include "analysis/compare/statistics.h"
#include "analysis/resident/split.h"

namespace heapscape::analysis {

struct Row {
    std::string name;       // what the user gave
    std::string label{};    // what tables call it
    std::string failure{};  // why it has no figures; empty if it has
    Figures figures{};
    bool isPartial = false;  // its trace is damaged, and the figures are of what can be read
    std::optional<ResidentSplit> splitAtEnd{};
};

enum class TrustLevel : uint8_t {
    Confirmed,
    Unchecked,    // there was nothing to hold a replay against
    Refuted,      // no winner may be named
    Approximate,  // the check failed, but by less than a row saves
};

std::string_view nameOf(TrustLevel level);

// By how much a replay is off.
struct Misses {
    Bytes peak{};
    Bytes mean{};
    Bytes end{};

    Bytes worst() const { return std::max({peak, mean, end}); }
};

// How far a replay on the recorded allocator is from the recorded run.
struct Trust {
    TrustLevel level = TrustLevel::Unchecked;
    std::string sentence{};
    std::optional<double> error{};   // as a share of the recorded peak, or of the recorded change
    std::optional<Misses> misses{};  // none if nothing was checked, or nothing bounds the error
    bool isOfChange = false;         // replays predict the change within the trace, and not the size
    std::string remedy{};            // if it is refuted

    // What must be added to the margin of a difference in this figure.
    double marginIn(Metric metric) const;
    // Turns Refuted into Approximate.
    void acceptWithMargin();
    // The sentence, with what follows from it.
    std::string message() const;
    std::string line() const;  // the same, after "Trust: confirmed."
};

// A function's costs in each of two traces.
struct SiteChange {
    using Sides = std::array<std::optional<double>, 2>;

    std::string function;
    Sides peakLive{0, 0};
    Sides pinned{0, 0};  // at the end; unknown without residency
    Sides allocations{0, 0};
    bool estimated = false;  // from sampled stacks
};

struct Comparison {
    std::string subject;
    std::vector<Row> rows{};
    std::optional<Trust> trust{};          // for replays
    std::optional<Bytes> outsideMalloc{};  // of the recorded run at its peak, for replays
    std::vector<SiteChange> sites{};       // for traces; largest change first
    std::vector<std::string> notes{};
    std::optional<Span> span{};  // for replays
    size_t processes = 1;        // that each row adds up

    bool isRefuted() const { return trust && trust->level == TrustLevel::Refuted; }
    void note(const std::string& sentence);  // unless it is there already
};

// Nothing if either row lacks the figure.
std::optional<Difference> differenceIn(Metric metric, const Row& base, const Row& other);
// "-12.5% ± 0.3%", or "no difference shown".
std::string describe(const Difference& difference, Unit unit);
// Between two of its rows. Where the trust check has failed, the margin includes the miss.
std::optional<Difference> differenceIn(Metric metric, const Row& base, const Row& other,
                                       const Comparison& comparison);
// Accepts a refuted comparison with a margin, if a row is lower than the first by more than the miss.
void weighMissAgainstSavings(Comparison& comparison);
// The row that is shown to be lower than every other, if there is one and the replays are not refuted.
const Row* winnerIn(Metric metric, const Comparison& comparison);

}  // namespace heapscape::analysis
