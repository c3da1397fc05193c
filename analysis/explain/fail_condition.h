// A condition of `report --fail-if`, such as 'verdict != healthy', 'live-growth > 50M' or
// 'tree.peak_bytes > 80%'. docs/alerts.md lists them.
//
// Verdicts and causes are looked for in every process, and sizes are the keys of the report's JSON.
// What the trace cannot tell makes a condition inconclusive, never a pass, and so does a limit that lies
// within the margin of an estimate.
#pragma once

#include "analysis/explain/tree.h"

namespace heapscape::analysis {

// In rising order of what must be reported first.
enum class ConditionOutcome : uint8_t { Passed, Inconclusive, Met };

class FailCondition {
public:
    struct Result {
        ConditionOutcome outcome = ConditionOutcome::Passed;
        std::string sentence{};  // safe for a terminal; empty if it passed
    };
    enum class Scope : bool { Tree, ShownProcess };

    // Throws Error.
    explicit FailCondition(const std::string& text);

    // Throws Error for a key that the report does not have.
    Result check(const Tree& tree, Scope scope, const nlohmann::json& report) const;

private:
    enum class Subject : uint8_t { Verdict, Cause, Growing, CauseBytes, Figure };
    enum class Relation : uint8_t { Is, IsNot, Above, Below };
    enum class Certainty : bool { Perhaps, Surely };  // which end of a finding's margin counts

    void parseLimit(std::string_view amount);
    [[noreturn]] void refuse(const std::string& cause, const std::string& remedy) const;
    Result result(ConditionOutcome outcome, const std::string& evidence) const;
    std::optional<std::string> evidenceIn(const JudgedProcess& process, double limit,
                                          Certainty certainty) const;
    Result checkProcesses(const Tree& tree, Scope scope, double limit) const;
    Result checkFigure(const nlohmann::json& report, double limit) const;

    std::string text_;
    Subject subject_ = Subject::Figure;
    Relation relation_ = Relation::Is;
    std::string name_;  // of the verdict, the cause or the key
    double limit_ = 0;
    bool isShareOfLimit_ = false;
};

}  // namespace heapscape::analysis
