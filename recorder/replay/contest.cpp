#include "recorder/replay/contest.h"

#include <fmt/format.h>

#include "formats/text.h"
#include "recorder/replay/isolation.h"

namespace heapscape::replay {
namespace {

std::vector<std::string> entrantsOf(const ContestRules& rules, const std::string& usual) {
    if (!rules.allocators.empty() && !rules.leadsWithRecorded) return rules.allocators;
    const bool takesAll = rules.allocators.empty() && rules.isolated.empty();
    std::vector<std::string> allocators{usual};
    for (const std::string& name : takesAll ? recorder::installedAllocators() : rules.allocators) {
        if (name != usual) allocators.push_back(name);
    }
    return allocators;
}

std::vector<Contender> lineUp(const Experiment& experiment, const ContestRules& rules,
                              std::span<const Script> isolating) {
    std::vector<Contender> contenders;
    const std::vector<std::string> allocators = entrantsOf(rules, experiment.usual());
    for (size_t i = 0; i < allocators.size(); ++i) {
        const std::string& name = allocators[i];
        const std::string label = i < rules.labels.size() ? rules.labels[i] : name;
        contenders.push_back({experiment, name, {name, label}});
        if (isolating.empty()) continue;
        contenders.push_back({experiment,
                              name,
                              {name, fmt::format("{}, isolating {}", label, joined(rules.isolated, " and "))},
                              {},
                              isolating});
    }
    return contenders;
}

// Tells of many replays as one task, each of which takes an equal part.
class ContestSteps {
public:
    ContestSteps(const analysis::Progress& whole, uint64_t count)
        : whole_(whole), count_(count), part_([this](std::string_view, double fraction) {
              // A step has several tasks, and the bar must not run backwards.
              reached_ =
                  std::max(reached_.load(), kParts * begun_ + static_cast<uint64_t>(fraction * (kParts - 1)));
              whole_.update(task_, reached_ - kParts, kParts * count_);
          }) {}

    const analysis::Progress& next(const Contender& contender) {
        constexpr size_t kLongestLabel = 60;
        task_ = "Replaying on " + printable(contender.row().label, kLongestLabel);
        ++begun_;
        return part_;
    }

private:
    static constexpr uint64_t kParts = 1000;

    const analysis::Progress& whole_;
    uint64_t count_;
    uint64_t begun_ = 0;
    std::atomic<uint64_t> reached_ = 0;
    std::string task_;
    analysis::Progress part_;
};

}  // namespace

analysis::Comparison holdContest(const std::shared_ptr<const TraceReader>& reader, const analysis::Heap& heap,
                                 const ContestRules& rules, const analysis::Progress& progress) {
    const analysis::Scope scope = analysis::Scope::ofProcess(heap, rules.bounds);
    std::vector<Script> isolating;
    if (!rules.isolated.empty()) {
        isolating.push_back(writeScriptIsolatingFunctions(reader, analysis::Sites(heap), scope.first().span,
                                                          rules.isolated, progress));
    }
    const Experiment experiment(reader, scope, rules.pace, rules.allocators, progress);
    for (Script& script : isolating) experiment.calibrateLikeFirst(script);
    std::vector<Contender> contenders = lineUp(experiment, rules, isolating);
    std::vector<std::filesystem::path> kept(contenders.size());
    for (size_t i = 0; rules.keepAs && i < kept.size(); ++i)
        kept[i] = rules.keepAs(i, contenders[i].row().label);

    // Rounds are interleaved, so that a drift in the machine's load falls on all alike.
    ContestSteps steps(progress, (rules.rounds + 1) * contenders.size());
    for (uint64_t round = 0; round < rules.rounds; ++round) {
        for (Contender& contender : contenders) {
            const analysis::Progress& step = steps.next(contender);
            contender.measureMemory(step);
            contender.measureTime(step);
        }
    }
    analysis::Comparison comparison = experiment.comparison();
    for (const Script& script : isolating) {
        for (const std::string& sentence : script.departures) comparison.note(sentence);
    }
    for (size_t i = 0; i < contenders.size(); ++i) {
        contenders[i].examine(kept[i], rules.overwrite, steps.next(contenders[i]));
        addRow(contenders[i], comparison);
        if (!contenders[i].failed() && contenders[i].row().figures.of(analysis::Metric::MmapCalls).empty())
            comparison.note("System calls are not counted, because ptrace or seccomp is not allowed here.");
    }
    weighMissAgainstSavings(comparison);
    return comparison;
}

}  // namespace heapscape::replay
