#include "recorder/launch/record.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <memory>

#include "cli/replay_options.h"
#include "cli/subcommands.h"
#include "formats/region_sample.h"
#include "formats/text.h"
#include "recorder/attach/linked_planner.h"
#include "recorder/attach/record_attached.h"
#include "recorder/inspect/final_scan.h"
#include "recorder/launch/program.h"

namespace heapscape::cli {
namespace {

constexpr Bytes kSmallestWindow{256 << 10};

struct RecordArguments {
    recorder::RecordOptions options;
    std::string allocator;
    std::string stacks = "sampled";
    std::string regions = "1";
    std::string keep;
    std::string duration;
    std::string maxWait;
    std::string attach;
    std::string maxPause;
    bool force = false;
    bool noFollow = false;
    bool scan = false;
    bool contents = false;
};

Nanoseconds durationOf(const std::string& option, const std::string& text) {
    const auto duration = parseDuration(text);
    if (!duration)
        throw Error(option + " " + text, "that is not a duration", "write one like 500ms, 30s, 10m or 2h");
    return *duration;
}

// Dies of the program's signal, so that our parent sees what it would have seen.
int endLike(int waitStatus) {
    if (!WIFSIGNALED(waitStatus)) return WEXITSTATUS(waitStatus);
    const int number = WTERMSIG(waitStatus);
    const rlimit noCore{0, 0};
    setrlimit(RLIMIT_CORE, &noCore);
    std::signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, nullptr);
    std::raise(number);
    return 128 + number;  // Process 1 is immune.
}

int attach(const RecordArguments& arguments) {
    const recorder::RecordOptions& options = arguments.options;
    const std::pair<const char*, bool> ofLaunching[] = {{"a program", !options.command.empty()},
                                                        {"--allocator", !arguments.allocator.empty()},
                                                        {"--exec", options.inPlace},
                                                        {"--best-effort", options.bestEffort},
                                                        {"--paused", options.paused}};
    for (const auto& [name, isGiven] : ofLaunching) {
        if (isGiven)
            throw Error("--attach", std::string("it does not go with ") + name, "leave one of them out");
    }
    const uint64_t pid = parseCount(arguments.attach).value_or(0);
    if (pid == 0 || pid > INT32_MAX)
        throw Error("--attach " + arguments.attach, "that is not a process id", "find one with `pgrep NAME`");
    recorder::InspectOptions inspecting{.keepsSecrets = options.keepSecrets};
    if (!arguments.maxPause.empty())
        inspecting.image.maxPause = durationOf("--max-pause", arguments.maxPause);
    recorder::recordAttached(static_cast<int64_t>(pid), options, inspecting);
    return kSuccess;
}

int record(RecordArguments& arguments) {
    recorder::RecordOptions& options = arguments.options;
    options.say = say;
    options.planner = recorder::linkedInPlanner();
    options.overwrite = Overwrite{arguments.force};
    options.follow = !arguments.noFollow;
    options.stacks = arguments.stacks == "all"    ? StackMode::All
                     : arguments.stacks == "none" ? StackMode::None
                                                  : StackMode::Sampled;
    options.regions = parseCount(arguments.regions).value_or(0);
    if (!RegionSample::isValid(options.regions)) {
        throw Error("--regions " + arguments.regions, "that is not a power of two from 1 to 1024",
                    "write one like 16 or 64");
    }
    if (!arguments.attach.empty()) options.maxWait = {};
    if (!arguments.maxWait.empty()) options.maxWait = durationOf("--max-wait", arguments.maxWait);
    if (!arguments.duration.empty()) options.duration = durationOf("--duration", arguments.duration);
    if (!arguments.keep.empty()) {
        options.keep = parseBytes(arguments.keep);
        if (!options.keep || *options.keep < kSmallestWindow) {
            throw Error("--keep " + arguments.keep, "that is not a size of 256K or more",
                        "write one like 500M or 2G");
        }
    }
    if (arguments.contents && !arguments.scan)
        throw Error("--contents", "contents are taken by the pointer scan", "add --scan");
    recorder::FinalScans scans({arguments.contents});
    if (arguments.scan) options.lastLook = &scans;
    if (!arguments.attach.empty()) return attach(arguments);
    if (!arguments.maxPause.empty())
        throw Error("--max-pause", "only a running process is paused", "leave it out, or add --attach PID");
    options.staticPrograms = recorder::implantedStaticPrograms();
    try {
        options.allocator = recorder::AllocatorChoice::parse(arguments.allocator);
    } catch (const Error& error) {
        if (!options.bestEffort) throw;
        say(std::string(error.what()) + "; running the program unrecorded");
        recorder::runUnrecorded(options);
    }
    return endLike(recorder::record(options));
}

}  // namespace

void declareRecord(Command& command) {
    const auto arguments = std::make_shared<RecordArguments>();
    recorder::RecordOptions& options = arguments->options;
    options.output = "%n.%t.%p.heapscape";
    command.describe(
        "Record every allocation of a program and its children, from its start or as it runs",
        "heapscape record -o app.heapscape -- ./app --port 8080\n"
        "heapscape record --attach 4242 --duration 10m\n"
        "heapscape record --exec --best-effort --keep 2G -o '/var/tmp/%n.%t.%p.heapscape' -- ./server");
    command.option("-o,--output", "FILE", options.output,
                   "The trace; %p is the pid, %t the time, %h the host, %n the program's name");
    command.flag("--force", arguments->force, "Replace the file if it exists");
    command.option("--attach", "PID", arguments->attach,
                   "Record this running process, in place of a program");
    command.option(
        "--max-pause", "TIME", arguments->maxPause,
        "With --attach, the longest that it may stand still while its heap is taken: 1s unless given");
    command.option("--allocator", "A", arguments->allocator, std::string("Run on ") + kAllocatorHelp);
    command.choice("--stacks", {"sampled", "all", "none"}, arguments->stacks,
                   "Which allocations get a call stack; all get their caller");
    command.option(
        "--regions", "N", arguments->regions,
        "Record only one part in N of the heap, such as 16: far cheaper, but totals are estimates");
    command.flag("--no-follow", arguments->noFollow, "Leave the program's children alone");
    command.flag("--exec", options.inPlace, "Give the program this process id, as systemd and PID 1 need");
    command.flag("--best-effort", options.bestEffort, "Run the program unrecorded if recording cannot start");
    command.option("--keep", "SIZE", arguments->keep,
                   "Keep only the newest events, in a file of about this size, such as 2G");
    command.option("--duration", "TIME", arguments->duration,
                   "Stop recording after this long, such as 10m; the program runs on");
    command.flag("--paused", options.paused, "Record nothing until `heapscape start FILE`");
    command.option("--max-wait", "TIME", arguments->maxWait,
                   "How long a thread waits for a slow collector before it drops events: 2s unless given, or "
                   "0s with --attach");
    command.flag("--scan", arguments->scan, "Follow pointers at the end, to tell a leak from a cache");
    command.flag("--contents", arguments->contents,
                 "With --scan, store the first bytes of a few blocks of each kind, which may be secrets");
    command.flag("--keep-secrets", options.keepSecrets,
                 "Store command lines as they are, without masking passwords and tokens");
    command.program(options.command, arguments->attach);
    command.action([arguments]() -> int {
        try {
            return record(*arguments);
        } catch (const recorder::CannotRun& error) {
            say(error.what());
            return error.status;
        }
    });
}

}  // namespace heapscape::cli
