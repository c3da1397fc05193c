#include "analysis/explain/fail_condition.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "analysis/base/wording.h"
#include "analysis/sites/site_names.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr const char* kExamples =
    "write one like 'verdict != healthy', 'cause = live-growth', 'live-growth > 50M' or 'tree.peak_bytes > "
    "2G'";
// A process that was never this large can hide no finding that matters, so it needs no verdict.
constexpr Bytes kNegligible{16 << 20};

template <typename Enum>
std::vector<std::string> namesUpTo(size_t count) {
    std::vector<std::string> names;
    for (size_t i = 0; i < count; ++i) names.emplace_back(nameOf(static_cast<Enum>(i)));
    return names;
}

std::string describe(const Finding& finding, const std::optional<SourceLine>& site) {
    return fmt::format("{} of {}{}{}", nameOf(finding.cause), withMargin(finding.bytes, finding.margin),
                       finding.growing ? " and growing" : "", site ? ", at " + describeLine(*site) : "");
}

// 0 for a figure that is exact; none for an estimate that has no margin.
std::optional<double> marginIn(const nlohmann::json& report, const std::string& name) {
    const nlohmann::json* margin = &report.at("margins");
    for (const std::string& key : split(name, '.')) {
        if (!margin->contains(key)) return 0;
        margin = &margin->at(key);
    }
    return margin->is_number() ? std::optional(margin->get<double>()) : std::nullopt;
}

}  // namespace

FailCondition::FailCondition(const std::string& text) : text_(printable(text)) {
    std::string compact = text;
    std::erase(compact, ' ');
    if (compact == "growing") {
        subject_ = Subject::Growing;
        return;
    }
    const size_t begin = compact.find_first_of("<>=!");
    const size_t end = compact.find_first_not_of("<>=!", begin);
    if (begin == 0 || end == std::string::npos) refuse("that is not a condition", kExamples);
    const std::string key = compact.substr(0, begin);
    const std::string relation = compact.substr(begin, end - begin);
    const std::vector<std::string> causes = namesUpTo<Cause>(raw(Cause::Count));
    if (key != "verdict" && key != "cause") {
        if (relation != ">" && relation != "<") refuse("a size is compared with > or <", kExamples);
        subject_ = std::ranges::count(causes, key) != 0 ? Subject::CauseBytes : Subject::Figure;
        if (subject_ == Subject::CauseBytes && relation == "<")
            refuse("a cause is compared with >", kExamples);
        relation_ = relation == ">" ? Relation::Above : Relation::Below;
        name_ = key;
        parseLimit(std::string_view(compact).substr(end));
        return;
    }
    if (relation != "=" && relation != "==" && relation != "!=")
        refuse("a " + key + " is compared with = or !=", kExamples);
    subject_ = key == "cause" ? Subject::Cause : Subject::Verdict;
    relation_ = relation == "!=" ? Relation::IsNot : Relation::Is;
    name_ = compact.substr(end);
    const std::vector<std::string> names =
        key == "cause" ? causes : namesUpTo<VerdictKind>(raw(VerdictKind::OutsideMalloc) + 1);
    if (std::ranges::count(names, name_) == 0)
        refuse(fmt::format("there is no {} named '{}'", key, name_), "choose from " + joined(names, ", "));
}

void FailCondition::parseLimit(std::string_view amount) {
    isShareOfLimit_ = amount.ends_with('%');
    if (isShareOfLimit_) amount.remove_suffix(1);
    const auto [end, error] = std::from_chars(amount.begin(), amount.end(), limit_);
    const bool isNumber = error == std::errc{} && end == amount.end() && std::isfinite(limit_) && limit_ >= 0;
    const std::optional<Bytes> bytes = isShareOfLimit_ ? std::nullopt : parseBytes(amount);
    if (!isNumber && !bytes)
        refuse("its limit is not an amount",
               "write it like 5000, 200M or, of the control group's limit, 80%");
    limit_ = (isNumber ? limit_ : real(*bytes)) / (isShareOfLimit_ ? 100 : 1);
}

void FailCondition::refuse(const std::string& cause, const std::string& remedy) const {
    throw Error("--fail-if '" + text_ + "'", cause, remedy);
}

FailCondition::Result FailCondition::result(ConditionOutcome outcome, const std::string& evidence) const {
    return {outcome, fmt::format("'{}' {}: {}", text_,
                                 outcome == ConditionOutcome::Met ? "holds" : "is inconclusive", evidence)};
}

std::optional<std::string> FailCondition::evidenceIn(const JudgedProcess& process, double limit,
                                                     Certainty certainty) const {
    const auto isMeant = [&](std::string_view name) {
        return (name == name_) != (relation_ == Relation::IsNot);
    };
    const Verdict& verdict = process.verdict;
    if (subject_ == Subject::Verdict) {
        if (!verdict.kind || !isMeant(nameOf(*verdict.kind))) return std::nullopt;
        return fmt::format("the verdict {}", nameOf(*verdict.kind));
    }
    for (size_t i = 0; i < verdict.findings.size(); ++i) {
        const Finding& finding = verdict.findings[i];
        const Bytes bytes = certainty == Certainty::Surely ? excess(finding.bytes, finding.margin)
                                                           : finding.bytes + finding.margin;
        const bool isLarge = subject_ != Subject::CauseBytes || real(bytes) > limit;
        if (subject_ == Subject::Growing ? finding.growing : isMeant(nameOf(finding.cause)) && isLarge)
            return describe(finding, process.sites[i]);
    }
    return std::nullopt;
}

FailCondition::Result FailCondition::checkProcesses(const Tree& tree, Scope scope, double limit) const {
    Result outcome;
    for (const TreeProcess& process : tree.processes) {
        const bool isShown = process.image->id == tree.shown;
        if (scope == Scope::ShownProcess && !isShown) continue;
        const std::string name = process.pid == 0 ? "the process" : fmt::format("pid {}", process.pid);
        const auto evidenceThat = [&](Certainty certainty) {
            return process.judged ? evidenceIn(*process.judged, limit, certainty) : std::nullopt;
        };
        if (const auto evidence = evidenceThat(Certainty::Surely))
            return result(ConditionOutcome::Met, fmt::format("{} has {}", name, *evidence));
        if (const auto evidence = evidenceThat(Certainty::Perhaps))
            outcome = result(ConditionOutcome::Inconclusive, fmt::format("{} has {}", name, *evidence));
        if (process.verdict() || (!isShown && process.peakResident < kNegligible)) continue;
        outcome = result(ConditionOutcome::Inconclusive,
                         process.judged ? "the trace cannot give a verdict on " + name
                                        : name + " was not judged; raise --top to the number of processes");
    }
    return outcome;
}

FailCondition::Result FailCondition::checkFigure(const nlohmann::json& report, double limit) const {
    const nlohmann::json* figure = &report;
    for (const std::string& key : split(name_, '.')) {
        if (figure->is_null()) break;
        if (!figure->is_object() || !figure->contains(key))
            refuse("there is no figure or cause named '" + name_ + "'",
                   "use a key of `report --json`, such as live_bytes, resident.holes or tree.peak_bytes");
        figure = &figure->at(key);
    }
    if (figure->is_null())
        return result(ConditionOutcome::Inconclusive, "the trace does not tell that figure");
    if (!figure->is_number())
        refuse("'" + name_ + "' is not a number", "name one that is, such as resident.total");
    const auto value = figure->get<double>();
    const bool isSize = name_.ends_with("bytes") || name_.starts_with("resident.");
    const std::optional<double> margin = marginIn(report, name_);
    if (!margin)
        return result(ConditionOutcome::Inconclusive, "a sample of regions does not tell that figure");
    const std::string found = isSize ? withMargin(wholeBytes(value), wholeBytes(*margin)) : figure->dump();
    if (std::abs(value - limit) < *margin)
        return result(ConditionOutcome::Inconclusive,
                      "it is " + found + ", so the limit is within its margin");
    if (relation_ == Relation::Above ? value <= limit : value >= limit) {
        const bool isWhole = report.at("unreadable_events") == 0;
        return isWhole ? Result{} : result(ConditionOutcome::Inconclusive, "a part of the trace is damaged");
    }
    return result(ConditionOutcome::Met, "it is " + found);
}

FailCondition::Result FailCondition::check(const Tree& tree, Scope scope,
                                           const nlohmann::json& report) const {
    if (isShareOfLimit_ && !tree.limit)
        return result(ConditionOutcome::Inconclusive, "the recording's control group had no memory limit");
    const double limit = limit_ * (isShareOfLimit_ ? static_cast<double>(raw(*tree.limit)) : 1);
    return subject_ == Subject::Figure ? checkFigure(report, limit) : checkProcesses(tree, scope, limit);
}

}  // namespace heapscape::analysis
