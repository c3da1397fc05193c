#include "cli/trace_options.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>

#include "analysis/heap/sampling.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

constexpr double kQuietSeconds = 0.5;
constexpr double kSecondsBetweenUpdates = 0.1;

double secondsNow() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void saySample(const analysis::Heap& heap) {
    if (const auto sentences = analysis::describeSample(heap.summary().sample)) say("note: " + *sentences);
}

}  // namespace

TerminalProgress::TerminalProgress()
    : Progress(isatty(STDERR_FILENO) == 0
                   ? Listener()
                   : [this](std::string_view task, double fraction) { show(task, fraction); }),
      nextUpdate_(secondsNow() + kQuietSeconds) {}

TerminalProgress::~TerminalProgress() {
    wipe();
}

void TerminalProgress::wipe() {
    if (shown_) std::fputs("\r\033[K", stderr);
    shown_ = false;
}

void TerminalProgress::show(std::string_view task, double fraction) {
    if (fraction >= 1) {
        wipe();
    } else if (secondsNow() >= nextUpdate_) {
        nextUpdate_ = secondsNow() + kSecondsBetweenUpdates;
        shown_ = true;
        fmt::print(stderr, "\r{}{}\033[K", task,
                   fraction > 0 ? fmt::format(": {:.0f}%", 100 * fraction) : "");
    }
}

uint64_t countOption(const std::string& option, const std::string& value) {
    const auto count = parseCount(value);
    if (!count) throw Error(option, fmt::format("'{}' is not a number", value), "give a whole number");
    return *count;
}

void TraceOptions::declareProcess(Command& command) {
    command.option("--pid", "PID", pid, "The process; by default, the largest");
    command.option("--image", "N", image, "Which of the programs that the process has run, from 1");
    command.option("--pool", "NAME", pool, "A pool that the program reports, instead of the malloc heap");
}

void TraceOptions::declareTree(Command& command, const std::string& help) {
    command.flag("--tree", tree, help + "; a block that workers inherited counts once");
}

void TraceOptions::declareInstant(Command& command) {
    command.option("--at", "INSTANT", at,
                   "start, end, peak, an event number, a time such as 12.5s, or mark:NAME");
}

void TraceOptions::declareSites(Command& command) {
    command.repeatedOption("--skip-frame", "TEXT", skipFrames,
                           "Treat functions whose names contain TEXT as wrappers of malloc; may be repeated");
    command.flag("--interpreter-frames", showsInterpreter,
                 "Show Python's own C functions between its frames");
}

analysis::StreamChoice TraceOptions::choice() const {
    if (tree && !(pid.empty() && image.empty() && pool.empty()))
        throw Error("--tree", "it takes every process, so --pid, --image and --pool cannot go with it",
                    "choose one");
    analysis::StreamChoice choice{.pool = pool};
    if (!pid.empty()) choice.pid = static_cast<int64_t>(countOption("--pid", pid));
    if (!image.empty()) choice.image = countOption("--image", image);
    return choice;
}

analysis::Heap TraceOptions::open(const std::string& file, const analysis::Progress& progress) const {
    const analysis::StreamChoice wanted = choice();
    const auto reader =
        analysis::openTrace(file, progress, ReadLock::Hold, InterpreterFrames{showsInterpreter});
    analysis::Heap heap(reader, analysis::chooseStream(*reader, wanted, progress), progress);
    for (const std::string& text : skipFrames) warnUnlessNamed(heap, "--skip-frame", text);
    return heap;
}

void warnUnlessNamed(const analysis::Heap& heap, const std::string& option, const std::string& text) {
    const Stacks& stacks = heap.stacks();
    for (uint32_t frame = 1; frame < stacks.frames.size(); ++frame) {
        for (const SourceLine& line : stacks.linesOf(FrameId{frame})) {
            if (line.function.find(text) != std::string::npos) return;
        }
    }
    say(fmt::format("warning: {}: no function on the trace's stacks has '{}' in its name", option, text));
}

void sayWarnings(const analysis::Heap& heap) {
    const size_t streams = heap.reader().streams().size();
    if (streams > 1) {
        say(fmt::format("using {}, one of {} heaps; `heapscape report` lists the others",
                        analysis::describeStream(heap.reader(), heap.stream().id), streams));
    }
    saySample(heap);
    for (const std::string& warning : heap.warnings()) say("warning: " + warning);
}

void sayWarnings(const analysis::Heap& heap, const std::optional<analysis::TreeHeaps>& tree) {
    if (!tree) return sayWarnings(heap);
    say("using " + tree->describe());
    saySample(heap);
    for (const std::string& warning : tree->warnings()) say("warning: " + warning);
}

}  // namespace heapscape::cli
