#include "cli/report.h"

#include <fmt/format.h>

#include "analysis/resident/sample_fit.h"
#include "cli/subcommands.h"
#include "cli/trace_options.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

using namespace analysis;

constexpr size_t kTextRows = 5;
constexpr size_t kLongListRows = 20;

const std::map<std::string, Measure> kMeasures = {
    {"live", Measure::Live},
    {"pinned", Measure::Pinned},
    {"peak", Measure::Peak},
    {"never-freed", Measure::NeverFreed},
    {"allocated", Measure::Allocated},
    {"count", Measure::Allocated},
    {"short-lived", Measure::ShortLived},
};

struct Options {
    std::string file;
    TraceOptions trace;
    bool json = false;
    bool sizeClasses = false;
    bool layout = false;
    std::string top;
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
    std::vector<uint32_t> known;
    for (const GroupSeries& series : heap.timeline().groups) {
        if (heap.summary().grouping == Grouping::ByArena && series.id != GroupId::None)
            known.push_back(raw(series.id));
    }
    if (std::find(known.begin(), known.end(), number) != known.end()) return static_cast<ArenaId>(number);
    throw Error("--arena", "there is no arena " + name,
                known.empty() ? "the trace names no arenas, so try --thread"
                              : fmt::format("give one of {}, or none", fmt::join(known, ", ")));
}

BlockFilter filterFrom(const Options& options, const Heap& heap) {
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

std::optional<Question> questionFrom(const Options& options, const Heap& heap, Instant at) {
    Question question{kMeasures.at(options.by.empty() ? "live" : options.by), std::nullopt, at,
                      filterFrom(options, heap)};
    if (!options.from.empty()) question.from = heap.resolve(options.from);
    if (question.from > at) throw Error("--from", "it is later than --at", "swap them");
    if (question.measure == Measure::Pinned && heap.timeline().splits.empty()) {
        throw Error(options.file, "the trace has no resident memory, so nothing is pinned",
                    "`heapscape replay` makes one that has");
    }
    if (options.by.empty() && !question.from && question.filter == BlockFilter{}) return std::nullopt;
    return question;
}

template <typename Row>
void keepFirst(std::vector<Row>& rows, size_t count) {
    rows.resize(std::min(rows.size(), count));
}

Report::Ranking rankingFor(const Report& report, const std::string& by, Question question,
                           const Progress& progress) {
    if (question.measure == Measure::Pinned && report.measured) question.to = report.measured->at;
    Report::Ranking ranking{by.empty() ? "live" : by, question, ask(report.sites, question, progress), {}};
    ranking.sites = bySite(report.sites, ranking.answer);
    if (by == "count" || by == "short-lived") {
        std::stable_sort(ranking.sites.begin(), ranking.sites.end(),
                         [](const SiteCost& a, const SiteCost& b) { return a.cost.blocks > b.cost.blocks; });
    }
    keepFirst(ranking.sites, report.top);
    return ranking;
}

std::shared_ptr<const HeapSnapshot> measuredAt(const Heap& heap, Instant at, const Progress& progress) {
    const SplitPoint* sample = heap.timeline().splitNearest(at);
    if (sample == nullptr || (isBeforeFirstBlock(heap, at) && sample->at.event != at.event)) return nullptr;
    return measuredSnapshot(heap, at, progress);
}

int report(const Options& options) {
    TerminalProgress progress;
    const size_t top = options.top.empty() ? 0 : countOption("--top", options.top);
    const Heap heap = options.trace.open(options.file, progress);
    const Instant at = heap.resolve(options.trace.at.empty() ? "end" : options.trace.at);
    const std::optional<Question> question = questionFrom(options, heap, at);
    const Sites sites(heap, options.trace.skipFrames);

    Report report{.sites = sites, .showSizeClasses = options.sizeClasses, .top = top};
    if (options.top.empty()) report.top = options.json || question ? kLongListRows : kTextRows;
    // Unless an instant was asked for, a reader is shown the heap that the verdict speaks of.
    const Instant shown = options.trace.at.empty() && !options.json && !question ? classify(heap, at).at : at;
    report.precedesTeardown = shown != at;
    report.snapshot = heap.snapshot(shown, progress);
    if (options.json || !question || question->measure == Measure::Pinned || options.sizeClasses)
        report.measured = measuredAt(heap, shown, progress);
    if (options.json || !question) {
        report.verdict = judge(sites, at, progress);
        if (report.measured) report.pinning = pinningSites(sites, *report.measured, report.top);
        report.largest = liveSites(sites, *report.snapshot);
        keepFirst(report.largest, report.top);
    }
    report.sharedCacheLines = sharedCacheLines(report.snapshot->blocks);
    if (question) report.ranking = rankingFor(report, options.by, *question, progress);
    if (options.layout) {
        const Instant from = question && question->from ? *question->from : heap.summary().begin;
        report.locality = measureLocality(sites, from.event, shown.event, progress);
        keepFirst(report.locality->sites, report.top);
    }
    progress.wipe();
    (options.json ? printJson : printText)(report);
    return kSuccess;
}

}  // namespace

void declareReport(Command& command) {
    const auto options = std::make_shared<Options>();
    command.describe("Say where resident memory went, and which code to change",
                     "heapscape report app.heapscape\n"
                     "heapscape report app.heapscape --at peak --json\n"
                     "heapscape report app.heapscape --by never-freed --from 10s --size ..1K");
    command.argument("FILE", options->file, "The trace");
    options->trace.at.clear();
    options->trace.declareInstant(command);
    options->trace.declareProcess(command);
    command.flag("--json", options->json, "Print JSON instead of text");
    command.option("--top", "N", options->top, "The most rows in each list");
    command.flag("--size-classes", options->sizeClasses, "List each arena's size classes");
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
    command.action([options] { return report(*options); });
}

}  // namespace heapscape::cli
