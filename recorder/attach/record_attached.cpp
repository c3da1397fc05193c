#include "recorder/attach/record_attached.h"

#include <fmt/format.h>
#include <sys/signalfd.h>

#include "formats/text.h"
#include "recorder/attach/attachment.h"
#include "recorder/launch/recording.h"

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kLongestAdmission = milliseconds(30'000);

// Blocks them, for all the threads to come.
Descriptor watchEndingSignals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, number);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
    return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

bool hasEnded(int64_t pid) {
    try {
        return statusField(ProcessFolder(pid).text("status"), "VmSize").empty();
    } catch (const Refusal&) {
        return true;
    }
}

void detachOrWarn(int64_t pid, const StaticPrograms::Say& say) {
    try {
        detachFrom(ProcessFolder(pid), Patches::Ours);
    } catch (const AlreadyAttached&) {
        return;
    } catch (const Error& error) {
        if (hasEnded(pid)) return;
        say(fmt::format(
            "warning: process {} keeps its patches, which cost it a few nanoseconds a call until it "
            "is attached to again ({})",
            pid, error.what()));
    }
}

std::vector<int64_t> descendantsOf(int64_t pid) try {
    return ProcessFolder(pid).descendants();
} catch (const Refusal&) {
    return {};
}

// A child that was not recorded has inherited the patches all the same, and may pass them on meanwhile.
void detachFromAll(const std::vector<int64_t>& pids, const StaticPrograms::Say& say) {
    constexpr unsigned kSearches = 2;
    std::set<int64_t> done{getpid()};
    const auto detach = [&](int64_t pid) {
        if (done.insert(pid).second) detachOrWarn(pid, say);
    };
    std::ranges::for_each(pids, detach);
    for (unsigned search = 0; search < kSearches; ++search) {
        std::set<int64_t> searched;
        for (const int64_t pid : pids) {
            if (!searched.insert(pid).second) continue;
            const std::vector<int64_t> found = descendantsOf(pid);
            searched.insert(found.begin(), found.end());
            std::ranges::for_each(found, detach);
        }
    }
}

class AttachedRecording {
public:
    AttachedRecording(int64_t pid, const RecordOptions& options, const InspectOptions& inspecting)
        : options_(options), root_(pid), context_{settings_, listener_, inspecting} {}

    void run() {
        if (root_.pid() == getpid())
            throw Error(root_.subject(), "it is this heapscape", "give another process");
        const std::string program = root_.link("exe");
        output_ = expandOutputPattern(options_.output, program.substr(0, program.rfind(" (deleted)")),
                                      root_.pid(), time(nullptr));
        if (std::error_code ignored; equivalent(output_, fmt::format("/proc/{}/exe", root_.pid()), ignored))
            throw Error(output_, "it is the program itself", "give the trace another name");
        { const TraceWriter trial(output_, options_.overwrite); }
        try {
            record();
        } catch (const std::exception&) {
            finish();
            throw;
        }
        finish();
        reportRecording(options_, output_, collector_->close());
    }

private:
    void record() {
        attach(root_);
        options_.say(fmt::format("attached to {}, which stood still for {}; {}", root_.subject(),
                                 formatDuration(attachment_->pause()),
                                 options_.duration
                                     ? "detaching in " + formatDuration(*options_.duration)
                                     : "to detach, press Ctrl+C or run: heapscape stop " + output_.string()));
        collector_->startDuration();
        for (work(); !collector_->wantsToStop() && !wasInterrupted(); work()) {
            // One at a time, since each takes memory until its heap has been walked.
            const bool isWalking = attachment_ && attachment_->isWalking();
            if (!isWalking) endAttachment();
            if (!isWalking && waiting_.empty()) findDescendants();
            if (!isWalking && !waiting_.empty()) {
                attachNextDescendant();
            } else if (collector_->isIdle() && waiting_.empty()) {
                return;
            } else if (isWalking) {
                usleep(5000);
            } else {
                collector_->wait(signals_.get());
            }
        }
    }

    void work() {
        collector_->work([](int64_t) { return std::nullopt; });
        if (const auto news = collector_->takeNews()) options_.say("warning: " + *news);
    }

    bool wasInterrupted() const {
        signalfd_siginfo signal{};
        return read(signals_.get(), &signal, sizeof signal) == sizeof signal;
    }

    void attach(const ProcessFolder& process) {
        attachment_.emplace(process, context_);
        attachment_->connect();
        touched_.push_back(process.pid());
        if (!collector_) {
            collector_.emplace(CollectorOptions{.output = output_,
                                                .overwrite = options_.overwrite,
                                                .keep = options_.keep,
                                                .duration = options_.duration,
                                                .lastLook = options_.lastLook,
                                                .attachedTo = root_.pid()},
                               listener_, settings_, clock_);
        }
        attachment_->begin(collector_->store(), awaitStream(process), [&] { return collector_->now(); });
    }

    // So that the first events do not fill their rings while the collector opens files.
    StreamId awaitStream(const ProcessFolder& process) {
        for (const Nanoseconds deadline = probe::monotonicTime() + kLongestAdmission;
             probe::monotonicTime() < deadline; usleep(1000)) {
            work();
            if (const std::optional<StreamId> stream = collector_->readyStreamOf(process.pid()))
                return *stream;
            if (std::ranges::count(collector_->livePids(), process.pid()) == 0) break;
        }
        throw Error(process.subject(), "it ended, or its recording did not begin",
                    "see whether it runs, and try again");
    }

    void endAttachment() {
        if (!attachment_) return;
        for (const std::string& sentence : attachment_->finish()) {
            if (said_.insert(sentence).second) options_.say("warning: " + sentence);
        }
        attachment_.reset();
    }

    // Once a process is patched, its new children come by themselves. The second search is for those that
    // were forked before that.
    void findDescendants() {
        if (searchesLeft_ == 0) return;
        const std::vector<int64_t> recorded = collector_->livePids();
        for (const int64_t pid : root_.descendants()) {
            if (std::ranges::count(recorded, pid) == 0 && found_.insert(pid).second) waiting_.push_back(pid);
        }
        searchesLeft_ = waiting_.empty() ? 0 : searchesLeft_ - 1;
    }

    void attachNextDescendant() {
        const int64_t pid = waiting_.front();
        waiting_.pop_front();
        try {
            if (!hasInheritedPatches(descendant_.emplace(pid), settings_)) attach(*descendant_);
        } catch (const Error& error) {
            if (!hasEnded(pid)) collector_->warn(fmt::format("A child was not recorded: {}.", error.what()));
        }
    }

    void finish() {
        if (options_.lastLook != nullptr) endAttachment();  // It traces the process too.
        if (collector_) {
            std::ranges::copy(collector_->livePids(), std::back_inserter(touched_));
            collector_->endStreams();
            if (!waiting_.empty())
                collector_->warn(fmt::format("The recording ended before {} more children were attached to.",
                                             waiting_.size()));
        }
        listener_.turnAway();
        // A walk ends by stopping the process once more, to collect its clone.
        endAttachment();
        detachFromAll(touched_, options_.say);
    }

    const RecordOptions& options_;
    const Descriptor signals_ = watchEndingSignals();
    const ProcessFolder root_;
    probe::Settings settings_ = [this] {
        probe::Settings settings = settingsFor(options_);
        settings.onlyPid = options_.follow ? 0 : 1;  // briefingFor() fills in the number
        return settings;
    }();
    Listener listener_{settings_};
    const TraceClock clock_{settings_};
    AttachContext context_;
    std::filesystem::path output_;
    std::optional<Collector> collector_;
    unsigned searchesLeft_ = options_.follow ? 2 : 0;
    std::set<int64_t> found_{getpid()};
    std::set<std::string> said_;
    std::deque<int64_t> waiting_;
    std::vector<int64_t> touched_;
    std::optional<ProcessFolder> descendant_;
    std::optional<Attachment> attachment_;  // the latest
};

void implantAtExec(int64_t pid, const probe::Settings& settings, const std::function<void()>& letGo) {
    const ProcessFolder process(pid);
    StoppedProcess stopped(process, letGo);
    Implanting implanting(process, PatchTargetFinder().find(process), settings);
    implanting.place(stopped, false);
    implanting.patch(stopped);
}

}  // namespace

void recordAttached(int64_t pid, const RecordOptions& options, const InspectOptions& inspecting) {
    if (const char* why = machine::kWhyNoPatching) {
        throw Error(
            fmt::format("process {}", pid), why,
            fmt::format("run `heapscape inspect {} --every 10s`, or start it under `heapscape record`", pid));
    }
    prepareForManyProcesses();
    AttachedRecording(pid, options, inspecting).run();
}

StaticPrograms implantedStaticPrograms() {
    return {requirePatchable, implantAtExec, detachFromAll};
}

}  // namespace heapscape::recorder
