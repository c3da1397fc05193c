#include <cmath>

#include "analysis/explain/export_tables.h"
#include "analysis/explain/tree_gauges.h"
#include "analysis/explain/tree_heaps.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"
#include "cli/subcommands.h"
#include "cli/trace_options.h"
#include "formats/error.h"
#include "formats/export/csv.h"
#include "formats/export/folded.h"
#include "formats/export/perfetto.h"
#include "formats/export/pprof.h"
#include "formats/export/utrace.h"
#include "formats/properties.h"

namespace heapscape::cli {
namespace {

using analysis::Measure;

struct Options {
    std::string file;
    std::string format;
    std::string output;
    std::string measure = "live";
    bool force = false;
    TraceOptions trace;
};

struct Job {
    const Options& options;
    const analysis::Heap& heap;
    analysis::Instant at;
    const analysis::Progress& progress;
    exporting::Output& out;
    const analysis::TreeHeaps* tree;  // null without --tree

    analysis::Sites sites() const { return analysis::Sites(heap, options.trace.skipFrames); }
    exporting::StackTable stacksBy(Measure measure) const {
        const analysis::Question question{.measure = measure, .to = at};
        return stackTable(heap.stacks(),
                          tree != nullptr ? tree->ask(question) : ask(sites(), question, progress));
    }
    bool hasResidency() const { return !heap.timeline().splits.empty(); }
    std::optional<uint64_t> startedAt() const {
        return property::number(heap.reader().properties(), property::kStartedAt);
    }
};

// An import may know only the command line.
std::string executableOf(const analysis::Heap& heap) {
    if (const auto path = property::text(heap.stream().properties, property::kExecutable))
        return std::string(*path);
    for (const Module& module : heap.stacks().modules) {
        if (module.path.ends_with("/" + exporting::programName(heap.stream()))) return module.path;
    }
    return "";
}

void exportPprof(const Job& job) {
    exporting::HeapProfile profile;
    profile.allocated = job.stacksBy(Measure::Allocated);
    profile.live = job.stacksBy(Measure::Live);
    profile.pinned = job.stacksBy(Measure::Pinned);
    profile.executable = executableOf(job.heap);
    if (job.startedAt()) profile.unixNanoseconds = *job.startedAt() + raw(job.heap.summary().begin.time);
    profile.duration = job.at.time - std::min(job.at.time, job.heap.summary().begin.time);
    profile.comments = job.tree != nullptr ? job.tree->warnings() : job.heap.warnings();
    if (const auto sentences = analysis::describeSample(job.heap.summary().sample))
        profile.comments.insert(profile.comments.begin(), *sentences);
    if (!job.hasResidency())
        profile.comments.emplace_back("pinned_space is unknown: the trace has no page samples.");
    if (const auto stale = staleSampleWarning(job.heap, job.at)) profile.comments.push_back(*stale);
    writePprof(job.out, job.heap.stacks(), profile);
}

void exportMassif(const Job& job) {
    writeMassif(job.out, job.heap.stacks(), job.heap.stream(),
                massifPoints(job.sites(), job.at, job.progress));
}

void exportFolded(const Job& job) {
    const std::string& name = job.options.measure;
    const Measure measure = name == "pinned"      ? Measure::Pinned
                            : name == "allocated" ? Measure::Allocated
                                                  : Measure::Live;
    if (measure == Measure::Pinned && !job.hasResidency()) {
        throw Error(job.options.file, "it has no page samples, so what is pinned is unknown",
                    job.heap.summary().sample.isWhole() ? "`heapscape replay` it, and export the result"
                                                        : "record the program for longer");
    }
    writeFolded(job.out, job.heap.stacks(), job.stacksBy(measure));
}

void exportPerfetto(const Job& job) {
    std::vector<Note> notes;
    job.heap.visitNotes(job.at, [&](const Note& note) {
        if (note.kind == NoteKind::Mark || note.kind == NoteKind::Gap) notes.push_back(note);
        return true;
    });
    writePerfetto(job.out, job.heap.stream(), seriesUpTo(job.heap, job.at, job.progress), notes);
}

void exportSeries(const Job& job) {
    writeSeries(job.out, seriesUpTo(job.heap, job.at, job.progress));
}

void exportBlocks(const Job& job) {
    const analysis::Sites sites = job.sites();
    const auto census = job.heap.census(job.at, job.progress);
    const std::map<ThreadId, ThreadInfo>& threads = job.heap.threads();
    std::map<analysis::Origin, std::string> cells = {{{}, exporting::siteCells({})}};
    const RegionSample sample = job.heap.summary().sample;
    writeBlockHeading(job.out, !sample.isWhole());
    for (size_t i = 0; i < census->blocks.size(); ++i) {
        const analysis::LiveBlock& block = census->blocks[i];
        const analysis::Origin origin{block.caller, block.stack};
        std::string& site = cells[origin];
        if (site.empty()) site = exporting::siteCells(sites.lineOf(sites.siteOf(origin)));
        exporting::BlockRow row{.address = block.address, .size = block.size, .site = site};
        if (census->usable != census->live) row.usable = raw(block.usable());
        if (!block.inherited) row.bornEvent = raw(block.born());
        if (job.heap.hasClock()) row.bornNanoseconds = raw(job.heap.clock().bornAt(block));
        if (threads.contains(block.thread)) row.thread = threads.at(block.thread).systemId;
        if (block.arena != ArenaId::None) row.arena = raw(block.arena);
        if (census->residency)
            row.pinned = static_cast<uint64_t>(
                std::llround(census->residency->pinnedWeight * census->residency->pinned[i]));
        if (!sample.isWhole()) row.weight = sample.weightOf(block.address, block.size);
        writeBlock(job.out, row);
        job.progress.update("Writing", i, census->blocks.size());
    }
}

// Blocks from before the stream's first event are written as allocations at its start.
void exportUtrace(const Job& job) {
    const StreamInfo& stream = job.heap.stream();
    analysis::requireEveryBlock(job.heap.reader(), stream, "a utrace file would pass for all of the calls");
    const Nanoseconds origin{job.startedAt().value_or(0)};
    exporting::UtraceWriter writer(job.out, stream, job.heap.threads(),
                                   job.heap.hasClock() ? std::optional(origin) : std::nullopt);
    Nanoseconds time = job.heap.summary().begin.time;
    const auto onBegin = [&](std::span<const analysis::LiveBlock> blocks) {
        for (const auto& block : blocks) {
            writer.write({.size = block.size, .returned = block.address, .thread = block.thread}, time);
        }
    };
    const auto onBatch = [&](const analysis::Batch& batch) {
        size_t next = 0;
        for (const Note& note : batch.notes) {
            for (; batch.first + next < note.event; ++next) writer.write(batch.events[next], time);
            time = note.time;
            if (note.kind == NoteKind::Gap) writer.writeGap(note.thread, time);
        }
        for (; next < batch.events.size(); ++next) writer.write(batch.events[next], time);
    };
    job.heap.replay(job.heap.summary().begin.event, job.at.event, job.progress, onBatch, onBegin);
}

void exportPrometheus(const Job& job) {
    const analysis::Sites sites = job.sites();
    const auto at = job.options.trace.at == "end" ? std::nullopt : std::optional(job.at);
    const analysis::Verdict verdict = judge(sites, at, job.progress);
    writePrometheus(job.out, gaugesOf(surveyTree(sites, {&verdict, at}, job.progress)));
}

enum class Span : uint8_t { OneHeap, TreeIfAsked, Tree };

struct Format {
    const char* name;
    void (*write)(const Job&);
    Span span = Span::OneHeap;
};

constexpr Format kFormats[] = {{"pprof", exportPprof, Span::TreeIfAsked},
                               {"massif", exportMassif},
                               {"folded", exportFolded, Span::TreeIfAsked},
                               {"perfetto", exportPerfetto},
                               {"csv", exportBlocks},
                               {"csv-series", exportSeries},
                               {"utrace", exportUtrace},
                               {"prometheus", exportPrometheus, Span::Tree}};

int runExport(const Options& options) {
    const Format& format = *std::ranges::find(kFormats, options.format, &Format::name);
    if (options.trace.tree && format.span == Span::OneHeap) {
        say("--tree is for --format pprof and folded; `heapscape sql --tree --csv` gives blocks and series");
        return kUsage;
    }
    if (options.measure != "live" && options.format != "folded") {
        say("--measure is for --format folded; see `heapscape export --help`");
        return kUsage;
    }
    if (std::error_code ignored; std::filesystem::equivalent(options.file, options.output, ignored)) {
        throw Error(options.output, "it is the input", "choose another name for the export");
    }
    exporting::Output out(options.output, Overwrite{options.force});
    TerminalProgress progress;
    const analysis::Heap heap = options.trace.open(options.file, progress);
    if (!heap.knowsParts() && format.span != Span::Tree && format.write != exportSeries)
        throw Error(options.file, "the inspection found no blocks to export", "`heapscape report` says why");
    std::optional<analysis::TreeHeaps> tree;
    if (options.trace.tree && format.span == Span::TreeIfAsked)
        tree.emplace(analysis::Sites(heap, options.trace.skipFrames), options.trace.at, progress);
    const analysis::Instant at = tree ? tree->instantIn(heap) : heap.resolve(options.trace.at);
    format.write({options, heap, at, progress, out, tree ? &*tree : nullptr});
    out.finish();
    progress.wipe();
    // Gauges are written every minute from a trace that is still open, which is no news.
    if (format.span == Span::Tree && !heap.isDamaged()) return kSuccess;
    sayWarnings(heap, tree);
    const bool hasPinned =
        options.format == "pprof" || options.format == "csv" || options.measure == "pinned";
    if (const auto stale = staleSampleWarning(heap, at); stale && hasPinned) say("warning: " + *stale);
    return kSuccess;
}

}  // namespace

void declareExport(Command& command) {
    const auto options = std::make_shared<Options>();
    std::vector<std::string> formats;
    for (const auto& format : kFormats) formats.emplace_back(format.name);
    command.describe(
        "Write a trace, at or up to an instant, for another tool",
        "heapscape export app.heapscape --format pprof --at peak -o app.pb.gz\n"
        "heapscape export app.heapscape --format folded --measure pinned -o - | flamegraph.pl >pinned.svg\n"
        "heapscape export app.heapscape --format prometheus --force -o textfiles/app.prom");
    command.argument("FILE", options->file, "The trace");
    command.requiredChoice("--format", "FORMAT", formats, options->format,
                           "csv lists the live blocks, and csv-series the totals over time");
    command.requiredOption("-o,--output", "OUT", options->output, "The file to write; - for standard output");
    command.choice("--measure", {"live", "allocated", "pinned"}, options->measure,
                   "The bytes that folded stacks weigh");
    options->trace.declareInstant(command);
    options->trace.declareProcess(command);
    options->trace.declareTree(command, "Add up all processes, for pprof and folded");
    options->trace.declareSites(command);
    command.flag("--force", options->force, "Replace the output if it exists");
    command.action([options] { return runExport(*options); });
}

}  // namespace heapscape::cli
