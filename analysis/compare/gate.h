// A condition of --fail-if. With a sign, as in 'peak_resident_bytes > +5%' or '... > +10M', it bounds each
// later row's change from the first. Without one, as in '... > 200M', it bounds every row's own figure.
//
// A row fails when its whole 95% interval meets the condition, and passes when none of it does.
#pragma once

#include "analysis/compare/comparison.h"

namespace heapscape::analysis {

// In rising order of what must be reported first.
enum class GateOutcome : uint8_t { Passed, Inconclusive, Regression };

struct GateFinding {
    GateOutcome outcome;
    std::string sentence;  // safe for a terminal
};

class Gate {
public:
    // Throws Error.
    explicit Gate(const std::string& text);

    // What did not pass. Failed rows are the caller's to report.
    std::vector<GateFinding> apply(const Comparison& comparison) const;

private:
    GateFinding judge(const Row& first, const Row& row) const;

    std::string text_;
    Metric metric_{};
    double direction_ = 1;  // -1 for '<'
    double limit_ = 0;
    bool isChange_ = false;
    bool isShare_ = false;
};

}  // namespace heapscape::analysis
