#include <fmt/format.h>
#include <malloc.h>

#include "cli/report.h"
#include "cli/subcommands.h"
#include "formats/temporary.h"
#include "formats/text.h"
#include "recorder/inspect/inspector.h"

namespace heapscape::cli {
namespace {

struct InspectArguments {
    recorder::InspectorOptions options;
    ReportForm form;
    std::string target;
    std::string output;
    std::string every;
    std::string duration;
    std::string maxPause = "1s";
    std::string method = "best";
    bool force = false;
    bool noScan = false;
    bool contents = false;
};

Nanoseconds lengthOf(const std::string& option, const std::string& text) {
    const std::optional<Nanoseconds> length = parseDuration(text);
    if (!length || *length == Nanoseconds{})
        throw Error(option + " " + text, "that is not a duration above zero",
                    "write one like 500ms, 30s, 10m or 2h");
    return *length;
}

// Gives up before the kernel would have to kill something.
int reportWithinRoom(const InspectArguments& arguments) {
    malloc_trim(0);
    TerminalProgress progress;
    // A report on mappings alone takes next to nothing, and is most wanted where there is least room.
    const Bytes room = recorder::availableMemory().value_or(Bytes{});
    const recorder::HeadroomWatch watch({}, std::min(recorder::kLeastHeadroom, analysis::fraction(room, 2)),
                                        [&] { progress.cancel(); });
    try {
        return printReport(arguments.options.output, arguments.form, progress);
    } catch (const analysis::Cancelled&) {
        throw Error(arguments.target, "memory ran short while the report was made",
                    fmt::format("{} `heapscape report` on that file where there is more room",
                                arguments.output.empty() ? "save the inspection with -o FILE, and run"
                                                         : arguments.output + " is whole, so run"));
    }
}

int inspect(InspectArguments& arguments) {
    recorder::InspectorOptions& options = arguments.options;
    arguments.form.check();
    options.say = say;
    options.overwrite = arguments.force ? Overwrite::Yes : Overwrite::No;
    options.inspection.image = {arguments.method == "clone"  ? recorder::ImageMethod::Clone
                                : arguments.method == "copy" ? recorder::ImageMethod::Copy
                                                             : recorder::ImageMethod::Best,
                                lengthOf("--max-pause", arguments.maxPause)};
    if (arguments.noScan && arguments.contents)
        throw Error("--contents", "contents are taken by the pointer scan", "leave out --no-scan");
    options.inspection.scan = recorder::ScanOptions{arguments.contents};
    if (arguments.noScan) options.inspection.scan.reset();
    if (!arguments.every.empty()) options.every = lengthOf("--every", arguments.every);
    if (!arguments.duration.empty()) options.duration = lengthOf("--duration", arguments.duration);
    if (options.duration && !options.every)
        throw Error("--duration", "one inspection has no duration", "add --every, or leave it out");
    std::optional<ScratchFolder> scratch;
    options.output = arguments.output.empty() ? scratch.emplace().path() / "inspection.heapscape"
                                              : std::filesystem::path(arguments.output);

    if (const std::optional<uint64_t> pid = parseCount(arguments.target)) {
        if (options.every)
            say(fmt::format(
                "inspecting every {}; Ctrl+C ends that, and prints the report. Each inspection restarts the "
                "time limit of an epoll_wait, so keep this above the longest that the program has",
                arguments.every));
        recorder::inspectRunning(static_cast<int64_t>(*pid), options);
    } else if (options.every || options.wantsTree) {
        throw Error(arguments.target, "--every and --tree need a running process",
                    "give its number, or leave them out");
    } else {
        recorder::inspectCore(arguments.target, options);
    }
    return reportWithinRoom(arguments);
}

}  // namespace

void declareInspect(Command& command) {
    const auto arguments = std::make_shared<InspectArguments>();
    recorder::InspectorOptions& options = arguments->options;
    command.describe("Explain the heap of a running process or a core file, with no restart",
                     "heapscape inspect 4211\n"
                     "heapscape inspect 4211 --tree --every 10m -o app.heapscape\n"
                     "heapscape inspect ./core.4211");
    command.argument("PID|CORE", arguments->target, "The number of a process, or a core file");
    command.option("-o,--output", "FILE", arguments->output, "Keep the inspection, as a trace");
    command.flag("--force", arguments->force, "Replace the file if it exists");
    command.flag("--tree", options.wantsTree, "Inspect its descendants too, one at a time");
    command.option("--every", "TIME", arguments->every,
                   "Inspect again and again, such as every 10m, to see what grows");
    command.option("--duration", "TIME", arguments->duration,
                   "End --every after this long, and not at Ctrl+C");
    command.option("--max-pause", "TIME", arguments->maxPause,
                   "The longest that the process may stand still");
    command.choice("--method", {"best", "clone", "copy"}, arguments->method,
                   "A clone is quicker; a copy makes no call in the process, and costs it no memory");
    command.flag("--no-scan", arguments->noScan,
                 "Follow no pointers: quicker, but blocks are known by size alone");
    command.flag("--contents", arguments->contents,
                 "Show and store the first bytes of a few blocks of each kind, which may be secrets");
    command.flag("--keep-secrets", options.inspection.keepsSecrets,
                 "Store command lines as they are, without masking passwords and tokens");
    arguments->form.declare(command);
    command.action([arguments] { return inspect(*arguments); });
}

}  // namespace heapscape::cli
