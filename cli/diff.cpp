#include <fmt/format.h>

#include <algorithm>

#include "analysis/compare/gate.h"
#include "analysis/compare/traces.h"
#include "cli/comparison_output.h"
#include "cli/replay_options.h"
#include "cli/subcommands.h"
#include "formats/error.h"
#include "formats/text.h"
#include "recorder/replay/contest.h"

namespace heapscape::cli {
namespace {

using namespace analysis;
namespace fs = std::filesystem;

constexpr uint64_t kMostRounds = 1000;
constexpr int kMostFiles = 1000;

struct DiffArguments {
    std::vector<std::string> files;
    std::vector<std::string> allocators;
    std::vector<std::string> labels;
    std::vector<std::string> isolated;
    std::vector<std::string> gates;
    std::string rounds = "3";
    std::string keptReplays;
    bool force = false;
    bool json = false;
    bool markdown = false;
    ReplayOptions options;

    bool comparesTraces() const { return files.size() == 2 && allocators.empty() && isolated.empty(); }
};

uint64_t roundsIn(const DiffArguments& arguments) {
    const uint64_t rounds = countOption("--rounds", arguments.rounds);
    if (rounds < 2 || rounds > kMostRounds)
        throw Error("--rounds " + arguments.rounds, "that is out of range",
                    "give from 2, the least for an interval, to 1000");
    return rounds;
}

void requireSense(const DiffArguments& arguments) {
    roundsIn(arguments);
    if (arguments.json && arguments.markdown)
        throw Error("--markdown", "it cannot go with --json", "choose one");
    if (arguments.labels.size() > (arguments.comparesTraces() ? 2 : arguments.allocators.size()))
        throw Error("--label", "there are more labels than rows to name",
                    "give one for each --allocator, in order");
    if (arguments.comparesTraces() && !arguments.keptReplays.empty())
        throw Error("--keep-replays", "comparing two traces replays nothing",
                    "add --allocator to replay both");
    if (arguments.comparesTraces() && !(arguments.options.bounds.from + arguments.options.bounds.to).empty())
        throw Error("--from and --to", "two traces are compared whole",
                    "add --allocator to replay a part of each");
}

// Like "DIR/app.2-jemalloc.heapscape". Numbered through all traces, so that no two collide.
fs::path keptReplay(const DiffArguments& arguments, const std::string& file, size_t number,
                    std::string label) {
    constexpr size_t kLongestLabel = 100;
    if (arguments.keptReplays.empty()) return {};
    std::error_code ignored;
    fs::create_directories(arguments.keptReplays, ignored);
    std::ranges::replace_if(
        label, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    const fs::path path =
        fs::path(arguments.keptReplays) / fmt::format("{}.{}-{}.heapscape", fs::path(file).stem().string(),
                                                      number, label.substr(0, kLongestLabel));
    const OutputFile refusesEarly(path, Overwrite{arguments.force});
    return path;
}

Comparison compareAllocators(const DiffArguments& arguments, const std::string& file, size_t rowsBefore,
                             const Progress& progress) {
    const auto reader = openTrace(file, progress);
    const Heap heap(reader, chooseStream(*reader, arguments.options.trace.choice(), progress), progress);
    const replay::ContestRules rules{.allocators = arguments.allocators,
                                     .labels = arguments.labels,
                                     .isolated = arguments.isolated,
                                     .rounds = roundsIn(arguments),
                                     .pace = replay::paceNamed(arguments.options.pace),
                                     .bounds = arguments.options.bounds,
                                     .keepAs =
                                         [&](size_t row, const std::string& label) {
                                             return keptReplay(arguments, file, rowsBefore + row + 1, label);
                                         },
                                     .overwrite = Overwrite{arguments.force}};
    return replay::holdContest(reader, heap, rules, progress);
}

std::vector<Comparison> compare(const DiffArguments& arguments) {
    const TerminalProgress progress;
    std::vector<Comparison> comparisons;
    if (arguments.comparesTraces()) {
        const Heap first = arguments.options.trace.open(arguments.files[0], progress);
        const Heap second = arguments.options.trace.open(arguments.files[1], progress);
        const std::vector<std::string>& skipFrames = arguments.options.trace.skipFrames;
        comparisons.push_back(compareTraces(Sites(first, skipFrames), Sites(second, skipFrames), progress));
        for (size_t i = 0; i < arguments.labels.size(); ++i)
            comparisons[0].rows[i].label = arguments.labels[i];
        return comparisons;
    }
    size_t rows = 0;
    for (const std::string& file : arguments.files) {
        comparisons.push_back(compareAllocators(arguments, file, rows, progress));
        rows += comparisons.back().rows.size();
    }
    return comparisons;
}

int statusOf(const std::vector<Comparison>& comparisons, const std::vector<Gate>& gates) {
    bool failed = false;
    GateOutcome worst = GateOutcome::Passed;
    for (const Comparison& comparison : comparisons) {
        for (const Row& row : comparison.rows) {
            if (row.failure.empty()) continue;
            say(row.failure);
            failed = true;
        }
        for (const Gate& gate : gates) {
            for (const GateFinding& finding : gate.apply(comparison)) {
                say(finding.sentence);
                worst = std::max(worst, finding.outcome);
            }
        }
    }
    if (worst == GateOutcome::Regression) return kConditionMet;
    if (failed) return kFailedRow;
    return worst == GateOutcome::Inconclusive ? kInconclusive : kSuccess;
}

int diff(const DiffArguments& arguments) {
    requireSense(arguments);
    const std::vector<Gate> gates(arguments.gates.begin(), arguments.gates.end());
    const std::vector<Comparison> comparisons = compare(arguments);
    if (arguments.json) {
        printComparisonsAsJson(comparisons);
    } else {
        for (const Comparison& comparison : comparisons)
            printComparison(comparison, Markup{arguments.markdown});
    }
    std::fflush(stdout);
    return statusOf(comparisons, gates);
}

}  // namespace

void declareDiff(Command& command) {
    const auto arguments = std::make_shared<DiffArguments>();
    command.describe("Compare allocators by replaying a trace on each, or compare two traces",
                     "heapscape diff app.heapscape --allocator glibc --allocator 'MALLOC_ARENA_MAX=2 glibc'\n"
                     "heapscape diff app.heapscape --isolate intern_symbol\n"
                     "heapscape diff old.heapscape new.heapscape --fail-if 'process_peak_bytes > +5%'");
    command.arguments("FILE", arguments->files, 1, kMostFiles,
                      "The traces to replay; two without --allocator are compared with each other");
    command.repeatedOption(
        "--allocator", "A", arguments->allocators,
        std::string("A row, by default one for each that is installed: ") + kAllocatorHelp);
    command.repeatedOption("--label", "NAME", arguments->labels, "What to call the rows, in order");
    command.repeatedOption("--isolate", "FUNCTION", arguments->isolated,
                           "Add rows with this function's blocks in a pool of their own");
    command.option("--rounds", "N", arguments->rounds, "How often each row is replayed");
    command.repeatedOption(
        "--fail-if", "CONDITION", arguments->gates,
        "Exit with 3 if a row meets it, or with 5 if that is uncertain; a failed row gives 4");
    command.option("--keep-replays", "FOLDER", arguments->keptReplays, "Save each row's trace there");
    command.flag("--force", arguments->force, "Replace saved traces that exist");
    command.flag("--json", arguments->json, "Print JSON");
    command.flag("--markdown", arguments->markdown, "Print Markdown");
    arguments->options.declareFrom(command);
    arguments->options.declare(command);
    arguments->options.trace.declareSites(command);
    command.action([arguments] { return diff(*arguments); });
}

}  // namespace heapscape::cli
