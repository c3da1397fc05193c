#include "analysis/explain/report.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/explain/fail_condition.h"
#include "analysis/heap/sampling.h"
#include "cli/report.h"
#include "cli/subcommands.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

using namespace analysis;

const std::map<std::string, Measure> kMeasures = {
    {"live", Measure::Live},
    {"pinned", Measure::Pinned},
    {"peak", Measure::Peak},
    {"never-freed", Measure::NeverFreed},
    {"allocated", Measure::Allocated},
    {"count", Measure::Allocated},
    {"short-lived", Measure::ShortLived},
};

struct ReportArguments : ReportForm {
    std::string file;
    TraceOptions trace;
    bool layout = false;
    std::string by;
    std::string from;
    std::string thread;
    std::string arena;
    std::string size;
    std::string age;
    std::string function;
};

// "A..B", "A..", "..B", or "A" alone for exactly that. None if `parse` refuses an end.
template <typename T>
std::optional<Bounds<T>> parseBounds(std::string_view text, std::optional<T> (*parse)(std::string_view)) {
    const size_t dots = text.find("..");
    const std::string_view low = text.substr(0, dots);
    const std::string_view high = dots == text.npos ? text : text.substr(dots + 2);
    const std::optional<T> least = low.empty() ? Bounds<T>{}.least : parse(low);
    const std::optional<T> most = high.empty() ? Bounds<T>{}.most : parse(high);
    if (!least || !most || *least > *most) return std::nullopt;
    return Bounds<T>{*least, *most};
}

ThreadId threadNamed(const Heap& heap, const std::string& name) {
    if (heap.threads().empty() && !heap.summary().knowsThreads())
        throw Error("--thread", "the trace names no threads", "leave the option out");
    std::vector<ThreadId> found;
    for (const auto& [id, thread] : heap.threads()) {
        if (thread.name == name || std::to_string(thread.systemId) == name ||
            fmt::format("#{}", raw(id)) == name)
            found.push_back(id);
    }
    if (found.size() == 1) return found.front();
    throw Error("--thread",
                fmt::format("{} is called '{}'", found.empty() ? "no thread" : "more than one thread", name),
                "give its tid, or # and its id from `heapscape sql FILE 'select * from threads'`");
}

ArenaId arenaNamed(const Heap& heap, const std::string& name) {
    if (name == "none") return ArenaId::None;
    const uint64_t number = countOption("--arena", name);
    std::vector<std::string> known;
    for (const GroupSeries& series : heap.timeline().groups) {
        if (heap.summary().grouping == Grouping::ByArena && series.id != GroupId::None)
            known.push_back(std::to_string(raw(series.id)));
    }
    if (std::find(known.begin(), known.end(), std::to_string(number)) != known.end())
        return static_cast<ArenaId>(number);
    throw Error("--arena", "there is no arena " + name,
                known.empty() ? "the trace names no arenas, so try --thread"
                              : fmt::format("give one of {}, or none", joined(known, ", ")));
}

BlockFilter filterFrom(const ReportArguments& options, const Heap& heap) {
    BlockFilter filter{.function = options.function};
    if (!options.function.empty()) warnUnlessNamed(heap, "--function", options.function);
    if (!options.thread.empty()) filter.thread = threadNamed(heap, options.thread);
    if (!options.arena.empty()) filter.arena = arenaNamed(heap, options.arena);
    const auto size = parseBounds(options.size, parseBytes);
    if (!size)
        throw Error("--size", fmt::format("'{}' is not a range of sizes", options.size),
                    "write it like 64..4K, 1M.. or 100");
    filter.size = *size;
    if (const auto events = parseBounds(options.age, parseCount)) {
        filter.ageInEvents = *events;
    } else if (const auto time = parseBounds(options.age, parseDuration); time && heap.hasClock()) {
        filter.age = *time;
    } else if (time) {
        throw Error(options.file, "the trace has no clock", "give --age in events");
    } else {
        throw Error("--age", fmt::format("'{}' is not a range of ages", options.age),
                    "write it like 10s.., ..5ms or, in events, 1000..");
    }
    return filter;
}

std::optional<Question> questionFrom(const ReportArguments& options, const Heap& heap, Instant at) {
    const bool asksOfPast = !(options.age + options.thread).empty() ||
                            (!options.by.empty() && options.by != "live" && options.by != "pinned");
    if (heap.isInspection() && asksOfPast)
        throw lacksHistory(heap.reader(),
                           "so knows no block's age or thread, and ranks only by live or pinned");
    Question question{kMeasures.at(options.by.empty() ? "live" : options.by), std::nullopt, at,
                      filterFrom(options, heap)};
    if (!options.from.empty()) question.from = heap.resolve(options.from);
    if (question.from > at) throw Error("--from", "it is later than --at", "swap them");
    if (question.measure == Measure::Pinned && heap.timeline().splits.empty()) {
        throw Error(options.file, "the trace has no resident memory, so nothing is pinned",
                    heap.summary().sample.isWhole() ? "`heapscape replay` makes one that has"
                                                    : "record the program for longer");
    }
    if (options.by.empty() && !options.trace.tree && !question.from && question.filter == BlockFilter{})
        return std::nullopt;
    return question;
}

int statusOf(const std::vector<FailCondition>& conditions, const Report& whole, const TraceOptions& trace) {
    const auto scope = trace.pid.empty() && trace.pool.empty() ? FailCondition::Scope::Tree
                                                               : FailCondition::Scope::ShownProcess;
    const nlohmann::json figures = nlohmann::json::parse(reportJson(whole));
    ConditionOutcome worst = ConditionOutcome::Passed;
    for (const FailCondition& condition : conditions) {
        const FailCondition::Result result = condition.check(whole.tree, scope, figures);
        if (result.outcome != ConditionOutcome::Passed) say(result.sentence);
        worst = std::max(worst, result.outcome);
    }
    return worst == ConditionOutcome::Met      ? kConditionMet
           : worst == ConditionOutcome::Passed ? kSuccess
                                               : kInconclusive;
}

// If `mayMove`, the report is about another process where this one is well and that one is not.
int reportOn(const ReportArguments& options, const Heap& heap, const std::vector<FailCondition>& conditions,
             TerminalProgress& progress, bool mayMove) {
    ReportRequest request{.measure = options.by.empty() ? "live" : options.by,
                          .whole = options.json,
                          .sizeClasses = options.sizeClasses,
                          .layout = options.layout};
    if (!options.top.empty()) request.top = countOption("--top", options.top);
    const Sites own(heap, options.trace.skipFrames);
    std::optional<TreeHeaps> tree;
    if (options.trace.tree) {
        if (options.by == "never-freed" && !options.trace.at.empty())
            throw Error("--at", "with --tree, never-freed is of each process's end", "leave it out");
        const std::string usual = options.by == "peak" ? "peak" : "end";
        request.heaps = &tree.emplace(own, options.trace.at.empty() ? usual : options.trace.at, progress);
    }
    if (!options.trace.at.empty()) request.at = tree ? tree->instantIn(heap) : heap.resolve(options.trace.at);
    request.question = questionFrom(options, heap, request.at.value_or(heap.summary().end));
    const Sites& sites = tree ? tree->sites() : own;
    const Report report = assembleReport(sites, request, progress);
    if (const TreeProcess* sicker = mayMove ? sickerThanShown(report.tree) : nullptr)
        return reportOn(options, openBeside(heap, sicker->image->id, progress), conditions, progress, false);
    progress.wipe();
    fmt::print("{}", options.json ? reportJson(report) : reportText(report));
    std::fflush(stdout);
    if (tree) sayWarnings(heap, tree);
    if (conditions.empty()) return kSuccess;
    if (request.whole && report.census->at == report.verdict.at)
        return statusOf(conditions, report, options.trace);
    // The figures are those of --json, whichever was printed, and of the instant that is judged.
    request.whole = true;
    request.figuresAreJudged = true;
    return statusOf(conditions, assembleReport(sites, request, progress), options.trace);
}

int report(const ReportArguments& options, TerminalProgress& progress) {
    const std::vector<FailCondition> conditions(options.conditions.begin(), options.conditions.end());
    const TraceOptions& trace = options.trace;
    const bool isChosen =
        trace.tree || !(trace.pid + trace.image + trace.pool + trace.at + options.by).empty();
    return reportOn(options, trace.open(options.file, progress), conditions, progress, !isChosen);
}

}  // namespace

void ReportForm::declare(Command& command) {
    command.repeatedOption(
        "--fail-if", "CONDITION", conditions,
        "Exit with 3 if it holds, or with 5 if the trace cannot tell: 'verdict != healthy', "
        "'cause = CAUSE', 'CAUSE > SIZE', 'growing', or a key of --json and its limit");
    command.flag("--json", json, "Print JSON instead of text");
    command.option("--top", "N", top, "The most rows in each list");
    command.flag("--size-classes", sizeClasses, "List each arena's size classes");
}

void ReportForm::check() const {
    const std::vector<FailCondition> parsed(conditions.begin(), conditions.end());
    if (!top.empty()) countOption("--top", top);
}

int printReport(const std::string& file, const ReportForm& form, TerminalProgress& progress) {
    ReportArguments options;
    static_cast<ReportForm&>(options) = form;
    options.file = file;
    options.trace.at.clear();
    return report(options, progress);
}

void declareReport(Command& command) {
    const auto options = std::make_shared<ReportArguments>();
    command.describe(
        "Say where resident memory went, and which code to change",
        "heapscape report app.heapscape\n"
        "heapscape report app.heapscape --at peak --json\n"
        "heapscape report app.heapscape --by never-freed --from 10s --size ..1K\n"
        "heapscape report app.heapscape --fail-if 'verdict != healthy' --fail-if 'tree.peak_bytes > 2G'");
    command.argument("FILE", options->file, "The trace");
    options->trace.at.clear();
    options->trace.declareInstant(command);
    options->trace.declareProcess(command);
    options->trace.declareTree(command, "Rank sites over all processes");
    options->declare(command);
    command.flag("--layout", options->layout, "Measure how far apart each site's consecutive blocks lie");
    options->trace.declareSites(command);
    std::vector<std::string> measures;
    for (const auto& entry : kMeasures) measures.push_back(entry.first);
    command.choice("--by", measures, options->by,
                   "Rank sites by this, with histograms; the next six options narrow it down");
    command.option("--from", "INSTANT", options->from, "Only blocks made from this instant up to --at");
    command.option("--thread", "THREAD", options->thread,
                   "Only blocks made by the thread with this tid or name");
    command.option("--arena", "N", options->arena, "Only blocks in this arena, or in none");
    command.option("--size", "MIN..MAX", options->size,
                   "Only blocks of these sizes; either end may be left out");
    command.option("--age", "MIN..MAX", options->age,
                   "Only blocks of these ages, in time (10s..) or in events");
    command.option("--function", "TEXT", options->function,
                   "Only blocks with a function on their stack whose name contains TEXT");
    command.action([options] {
        TerminalProgress progress;
        return report(*options, progress);
    });
}

}  // namespace heapscape::cli
