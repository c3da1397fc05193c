#include "recorder/launch/record.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <bit>

#include "formats/properties.h"
#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "recorder/collector/collector.h"
#include "recorder/launch/preload_path.h"
#include "recorder/launch/program.h"
#include "recorder/launch/recording.h"
#include "recorder/launch/supervisor.h"

namespace heapscape::recorder {
namespace {

namespace fs = std::filesystem;

constexpr Nanoseconds kExitWait = milliseconds(100);
// When process 1 exits the kernel kills the collector too, so its exit waits for the trace to be closed.
constexpr Nanoseconds kExitWaitOfInit = milliseconds(10'000);
// A detached collector cannot see the program's children, so it waits this long for a last one to turn up.
constexpr Nanoseconds kGraceForStragglers = milliseconds(300);

// What the collector's side tells the program's side. The answer is an errno, or silence after an exec.
enum Verdict : int { kGiveUp, kRunRecorded, kRunUnrecorded };

void send(const Descriptor& line, int value) {
    ::send(line.get(), &value, sizeof value, MSG_NOSIGNAL);
}

int receive(const Descriptor& line) {
    int value = 0;
    return recv(line.get(), &value, sizeof value, MSG_WAITALL) == sizeof value ? value : 0;
}

std::vector<int> openDescriptors() {
    std::vector<int> numbers;
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator("/proc/self/fd", ignored))
        numbers.push_back(std::stoi(entry.path().filename()));
    std::erase_if(numbers, [](int number) { return fcntl(number, F_GETFD) != 0; });
    return numbers;
}

// Otherwise a reader of the program's output would not see it end when the program closes it.
void letGoOf(const std::vector<int>& inherited) {
    const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int number : inherited) {
        if (number != STDERR_FILENO) dup2(nothing.get(), number);
    }
}

// LD_PRELOAD without what an enclosing `record` put there: its probe would report every call a second time.
std::string inheritedPreload() {
    const char* value = std::getenv("LD_PRELOAD");
    const char* outer = std::getenv(probe::kSettingsVariable);
    const std::string preload = value != nullptr ? value : "";
    const std::string theirs =
        outer != nullptr ? std::string(outer).substr(std::string(outer).rfind(' ') + 1) : "";
    return !theirs.empty() && preload.starts_with(theirs)
               ? preload.substr(std::min(preload.size(), theirs.size() + 1))
               : preload;
}

// Returns an errno. `recorderSettings` is empty to run the program unrecorded.
int execute(const RecordOptions& options, const std::string& libraries, const std::string& recorderSettings) {
    for (const std::string& setting : options.allocator.settings) putenv(const_cast<char*>(setting.c_str()));
    if (const std::string others = inheritedPreload(); !libraries.empty()) {
        setenv("LD_PRELOAD", (others.empty() ? libraries : libraries + ":" + others).c_str(), 1);
    }
    if (!recorderSettings.empty()) setenv(probe::kSettingsVariable, recorderSettings.c_str(), 1);
    std::vector<char*> arguments;
    for (const std::string& word : options.command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    return errno;
}

int executeUnrecorded(const RecordOptions& options) {
    const fs::path& library = options.allocator.library;
    return execute(options, library.empty() ? "" : preloadPath(library), "");
}

// Even --force does not replace what the run needs.
void refuseToReplaceInput(const fs::path& output, const RecordOptions& options, const std::string& preload) {
    const auto refuse = [&](const fs::path& input, const char* cause) {
        if (std::error_code ignored; equivalent(input, output, ignored))
            throw Error(output, cause, "give the trace another name");
    };
    for (const fs::path& file : withInterpreters(findProgram(options.command.front())))
        refuse(file, "it is the program itself");
    for (const std::string& library : split(preload, ':')) refuse(library, "the program needs it to run");
    for (const std::string& word : std::span(options.command).subspan(1)) {
        refuse(word, "it is an argument of the program");
        refuse(word.substr(word.find('=') + 1), "it is an argument of the program");
    }
    if (std::error_code ignored; fs::is_regular_file(output, ignored))
        refuse("/dev/stdin", "it is the program's input");
}

class Launch {
public:
    Launch(const RecordOptions& options, bool isStatic) : options_(options), isStatic_(isStatic) {}

    int run() {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw cannotStart();
        Descriptor collectorEnd(ends[0]);
        Descriptor programEnd(ends[1]);
        const pid_t self = getpid();
        const pid_t child = fork();
        if (child < 0) throw cannotStart();
        if ((child == 0) != options_.inPlace) {
            collectorEnd = {};
            if (options_.inPlace) waitpid(child, nullptr, 0);
            return becomeProgram(programEnd);
        }
        programEnd = {};
        if (!options_.inPlace) return becomeCollector(collectorEnd, child);
        // Forked again, so that the program finds no child of ours among its own.
        if (setsid() < 0 || fork() != 0) _exit(0);
        try {
            becomeCollector(collectorEnd, self);
        } catch (const std::exception& error) {
            options_.say(error.what());
        }
        _exit(0);
    }

private:
    Error cannotStart() const {
        supervisor_.restoreSignals();
        return {"the collector", fmt::format("cannot start it ({})", std::strerror(errno)),
                "raise the limits on processes and open files"};
    }

    probe::Settings chooseSettings() const {
        probe::Settings settings = settingsFor(options_);
        settings.exitWait =
            std::max(settings.exitWait, raw(options_.inPlace && getpid() == 1 ? kExitWaitOfInit : kExitWait));
        return settings;
    }

    // Returns only in the launcher's own process, with the status for a program that did not start.
    int becomeProgram(const Descriptor& line) {
        // Yama lets only an ancestor trace, unless it is told otherwise.
        if (isStatic_) send(line, prctl(PR_SET_PTRACER, receive(line)));
        const int verdict = receive(line);
        supervisor_.restoreSignals();
        int status = EXIT_FAILURE;
        if (verdict != kGiveUp || (options_.inPlace && options_.bestEffort)) {
            settings_.programPid = static_cast<uint64_t>(getpid());
            settings_.onlyPid = options_.follow ? 0 : settings_.programPid;
            const auto fields =
                std::bit_cast<std::array<uint64_t, sizeof settings_ / sizeof(uint64_t)>>(settings_);
            const int cause =
                verdict == kRunRecorded
                    ? execute(options_, preload_, fmt::format("{} {}", fmt::join(fields, " "), preload_))
                    : executeUnrecorded(options_);
            send(line, cause);
            status = CannotRun::statusFor(cause);
        }
        if (!options_.inPlace) _exit(status);
        receive(line);  // The collector's side says why, and then hangs up.
        return W_EXITCODE(status, 0);
    }

    int becomeCollector(const Descriptor& line, pid_t program) {
        supervisor_.watch(program, !options_.inPlace, options_.follow);
        if (isStatic_) {
            send(line, getpid());
            receive(line);
        }
        bool records = true;
        try {
            output_ = expandOutputPattern(options_.output, options_.command.front(), program, time(nullptr));
            refuseToReplaceInput(output_, options_, preload_);
            const TraceWriter trial(output_, options_.overwrite);
        } catch (const Error& error) {
            if (!options_.bestEffort) throw;
            options_.say(std::string(error.what()) + "; running the program unrecorded");
            records = false;
        }
        if (records && isStatic_) {
            records = startStatic(line, program);
        } else {
            send(line, records ? kRunRecorded : kRunUnrecorded);
        }
        if (const int cause = receive(line); cause != 0) throw CannotRun(options_.command.front(), cause);
        letGoOf(inherited_);
        try {
            if (records) collect(program);
        } catch (const std::exception& error) {
            supervisor_.reap();
            options_.say(fmt::format("{}: {}",
                                     supervisor_.programHasGone()
                                         ? "the trace could not be finished"
                                         : "recording stopped, and the program was left to run",
                                     error.what()));
        }
        listener_->turnAway();
        listener_.reset();
        return supervisor_.waitForProgram();
    }

    // Returns whether it is recorded. The programs that it starts get the preloaded probe as usual.
    bool startStatic(const Descriptor& line, pid_t program) {
        probe::Settings settings = settings_;
        settings.programPid = static_cast<uint64_t>(program);
        settings.onlyPid = options_.follow ? 0 : settings.programPid;
        bool hasStarted = false;
        try {
            options_.staticPrograms.implant(program, settings, [&] {
                hasStarted = true;
                send(line, kRunRecorded);
            });
            return true;
        } catch (const Error& error) {
            if (!hasStarted && !options_.bestEffort) throw;
            if (!hasStarted) send(line, kRunUnrecorded);
            // If its exec has failed, it has said why.
            if (int cause = 0; recv(line.get(), &cause, sizeof cause, MSG_PEEK | MSG_DONTWAIT) <= 0)
                options_.say(std::string(error.what()) + "; running the program unrecorded");
            return false;
        }
    }

    void collect(pid_t program) {
        prepareForManyProcesses();
        Collector collector({.output = output_,
                             .overwrite = options_.overwrite,
                             .allocatorLibrary = options_.allocator.library,
                             .paused = options_.paused,
                             .keep = options_.keep,
                             .duration = options_.duration,
                             .holdsExitOf = options_.inPlace && program == 1 ? program : 0,
                             .lastLook = options_.lastLook,
                             .planner = options_.planner},
                            *listener_, settings_, clock_);
        if (options_.paused) options_.say("paused; to begin, run: heapscape start " + output_.string());
        follow(collector);
        const std::vector<int64_t> survivors = collector.livePids();
        const RecordSummary summary = collector.close();
        if (isStatic_) options_.staticPrograms.release(survivors, options_.say);
        reportRecording(options_, output_, summary);
    }

    // Runs the collector until the last process of the tree has gone, or it wants to stop.
    void follow(Collector& collector) {
        Nanoseconds lastActive = probe::monotonicTime();
        bool saidWaiting = false;
        while (!collector.wantsToStop() && !supervisor_.wasInterrupted()) {
            supervisor_.forwardSignals(collector.livePids());
            supervisor_.reap();
            collector.work([&](int64_t pid) { return supervisor_.statusOf(pid); });
            if (const auto news = collector.takeNews()) options_.say("warning: " + *news);
            const Nanoseconds now = probe::monotonicTime();
            if (!supervisor_.programHasGone() || (options_.inPlace && !collector.isIdle())) lastActive = now;
            const bool moreMayCome =
                options_.follow &&
                (options_.inPlace ? now - lastActive < kGraceForStragglers : supervisor_.hasChildren());
            if (supervisor_.programHasGone() && collector.isIdle() &&
                (!moreMayCome || supervisor_.wasToldToQuit())) {
                // The last child may have sent its Hello and been reaped since the socket was read.
                collector.work([&](int64_t pid) { return supervisor_.statusOf(pid); });
                if (collector.isIdle()) return;
            }
            // Otherwise the collector is only catching up with the program itself.
            const bool awaitsChildren = moreMayCome || !collector.livePids().empty();
            if (awaitsChildren && now - lastActive > milliseconds(1000) &&
                !std::exchange(saidWaiting, true)) {
                options_.say(
                    "the program has ended, and its children are still being recorded; to finish now, run: "
                    "heapscape stop " +
                    output_.string());
            }
            if (!collector.wantsToStop()) collector.wait(supervisor_.descriptor());
        }
    }

    const RecordOptions& options_;
    const bool isStatic_;
    const std::vector<int> inherited_ = openDescriptors();
    const std::string preload_ = options_.allocator.recordingPreload();
    probe::Settings settings_ = chooseSettings();
    std::optional<Listener> listener_{std::in_place, settings_};
    const TraceClock clock_{settings_};
    Supervisor supervisor_;
    fs::path output_;
};

}  // namespace

int record(const RecordOptions& options) {
    const fs::path program = findProgram(options.command.front());
    try {
        requireReachable(program);
        const fs::path file = withInterpreters(program).back();
        if (!isStaticallyLinked(file)) return Launch(options, false).run();
        if (!options.allocator.library.empty()) {
            throw Error(file, "it is statically linked, so its allocator cannot be replaced",
                        "record it as it is, and try others on the trace with `heapscape diff`");
        }
        options.staticPrograms.require(file);
        return Launch(options, true).run();
    } catch (const CannotRun&) {
        throw;
    } catch (const Error& error) {
        if (!options.bestEffort) throw;
        options.say(std::string(error.what()) + "; running the program unrecorded");
        runUnrecorded(options);
    }
}

void runUnrecorded(const RecordOptions& options) {
    throw CannotRun(options.command.front(), executeUnrecorded(options));
}

std::string expandOutputPattern(const std::string& pattern, const std::string& program, int64_t pid,
                                time_t time) {
    const std::map<char, std::string> values = {{'p', std::to_string(pid)},
                                                {'t', fmt::format("{:%Y%m%d-%H%M%S}", fmt::gmtime(time))},
                                                {'h', hostName()},
                                                {'n', fs::path(program).filename()},
                                                {'%', "%"}};
    std::string path;
    for (size_t i = 0; i < pattern.size(); ++i) {
        if (pattern[i] != '%') {
            path += pattern[i];
        } else if (const auto value = values.find(pattern[++i]); value != values.end()) {
            path += value->second;
        } else {
            throw Error(pattern, "it has a % that is not followed by p, t, h or n",
                        "write %% for a percent sign");
        }
    }
    return path;
}

}  // namespace heapscape::recorder
