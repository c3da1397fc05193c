#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "cli/replay_options.h"
#include "cli/subcommands.h"
#include "formats/text.h"
#include "recorder/replay/calibration.h"
#include "recorder/replay/experiment.h"
#include "recorder/replay/isolation.h"
#include "recorder/replay/passes.h"

namespace heapscape::cli {
namespace {

struct ReplayArguments {
    std::string file;
    std::string allocator;
    std::string output;
    std::vector<std::string> isolated;
    bool force = false;
    ReplayOptions options;
};

replay::Script scriptFor(const ReplayArguments& arguments, const analysis::Progress& progress) {
    const auto reader = analysis::openTrace(arguments.file, progress);
    const StreamId stream = analysis::chooseStream(*reader, arguments.options.trace.choice(), progress);
    analysis::requireReplayable(*reader, reader->stream(stream));
    const analysis::Scope::Bounds& bounds = arguments.options.bounds;
    std::optional<replay::Script> script;
    // Most replays need no index.
    if (arguments.isolated.empty() && bounds.to.empty())
        script = replay::writeScript(reader, stream, {}, {}, progress);
    if (script && !mayNeedCalibration(*script)) return std::move(*script);

    const analysis::Heap heap(reader, stream, progress);
    const analysis::Scope scope = analysis::Scope::ofProcess(heap, bounds);
    const analysis::Span span = scope.first().span;
    if (!arguments.isolated.empty())
        script = replay::writeScriptIsolatingFunctions(reader, analysis::Sites(heap), span,
                                                       arguments.isolated, progress);
    if (!script) script = replay::writeScript(reader, stream, span, {}, progress);
    if (mayNeedCalibration(*script))
        replay::Experiment(reader, scope, replay::paceNamed(arguments.options.pace), {arguments.allocator},
                           progress)
            .calibrateLikeFirst(*script);
    return std::move(*script);
}

const char* describe(replay::Pace pace) {
    return pace == replay::Pace::Simulated  ? "with the recorded time simulated"
           : pace == replay::Pace::Recorded ? "at the recorded pace"
                                            : "at full speed";
}

int replayTrace(const ReplayArguments& arguments) {
    // Mistakes in the arguments come before any long work.
    recorder::AllocatorChoice::parse(arguments.allocator);
    if (std::error_code ignored; std::filesystem::equivalent(arguments.file, arguments.output, ignored))
        throw Error(arguments.output, "that is the trace to replay", "write the replay to another file");
    TraceWriter output(arguments.output, Overwrite{arguments.force});

    TerminalProgress progress;
    const replay::Script script = scriptFor(arguments, progress);
    const replay::Conditions conditions =
        replay::conditionsFor(script, arguments.allocator, replay::paceNamed(arguments.options.pace));
    replay::Pass pass = replay::playIntoTrace(script, conditions, std::move(output), progress);
    progress.wipe();

    for (const auto& sentences : {replay::differencesFromRecording(script), conditions.remarks}) {
        for (const std::string& sentence : sentences) say("note: " + sentence);
    }
    if (pass.remark) say("note: " + *pass.remark);
    analysis::addResidency(pass.readings, pass.figures);
    const auto amount = [&](analysis::Metric metric) {
        return analysis::formatAmount(pass.figures.mean(metric).value_or(0), analysis::Unit::Bytes);
    };
    fmt::print("{}: {} of {} on {}, {}; resident heap {} at its peak, {} at the end\n",
               printable(arguments.output),
               analysis::counted(script.batches.back().end - script.stream.firstEvent, "event"),
               analysis::describeStream(*script.reader, script.stream.id), printable(arguments.allocator),
               describe(conditions.pace), amount(analysis::Metric::PeakResident),
               amount(analysis::Metric::EndResident));
    return kSuccess;
}

}  // namespace

void declareReplay(Command& command) {
    const auto arguments = std::make_shared<ReplayArguments>();
    command.describe(
        "Run a trace's calls on another allocator, and write what happens as a new trace",
        "heapscape replay app.heapscape --allocator jemalloc -o on-jemalloc.heapscape\n"
        "heapscape replay app.heapscape --allocator 'MALLOC_ARENA_MAX=2 glibc' -o two.heapscape");
    command.argument("FILE", arguments->file, "The trace");
    command.requiredOption("--allocator", "A", arguments->allocator, kAllocatorHelp);
    command.requiredOption("-o,--output", "OUT", arguments->output, "The new trace");
    command.flag("--force", arguments->force, "Replace the file if it exists");
    command.repeatedOption("--isolate", "FUNCTION", arguments->isolated,
                           "Put the blocks made under this function in a pool of their own");
    arguments->options.declare(command);
    command.action([arguments] { return replayTrace(*arguments); });
}

}  // namespace heapscape::cli
