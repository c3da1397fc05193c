#include "recorder/collector/collector.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/system/process_exit.h"
#include "recorder/system/process_folder.h"

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kCommitPeriod = milliseconds(200);
constexpr Nanoseconds kCgroupPeriod = milliseconds(1000);
// Only a child that ran no fork handlers can announce itself later than this. It then begins mid-run.
constexpr Nanoseconds kAncestorMemory = milliseconds(30'000);
// Of a kind that each process can add to. The rest are counted.
constexpr size_t kMaxWarnings = 20;
constexpr const char* kUnreachable =
    "The recorder cannot reach a program that is setuid, is built on musl, is static and not the first, is "
    "under a seccomp filter, may not use Unix sockets or read Heapscape's libraries, has entered another "
    "network namespace without the C library, or is given a new environment of more than 2,048 variables.";

std::string membershipOf(int64_t pid) {
    return Descriptor::reading(fmt::format("/proc/{}/cgroup", pid != 0 ? std::to_string(pid) : "self"))
        .contents();
}

// As we know it; the Hello has the number of another namespace, perhaps.
int64_t parentOfProcess(int64_t pid) {
    const std::string status = Descriptor::reading(fmt::format("/proc/{}/status", pid)).contents();
    return std::strtol(statusField(status, "PPid").c_str(), nullptr, 10);
}

}  // namespace

Collector::Collector(CollectorOptions options, Listener& listener, const probe::Settings& settings,
                     const TraceClock& clock)
    : options_(std::move(options)),
      listener_(listener),
      doneSignal_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      store_(options_.output, options_.overwrite, options_.keep),
      session_{store_, settings, clock, options_.allocatorLibrary, options_.planner},
      clock_(clock),
      cgroup_(membershipOf(options_.attachedTo), "/sys/fs/cgroup"),
      properties_(describeHost()) {
    session_.onImageDone = [this] { eventfd_write(doneSignal_.get(), 1); };
    session_.holdsExits = options_.lastLook != nullptr;
    if (options_.paused) session_.startStamp = UINT64_MAX;
    if (!options_.paused && options_.attachedTo == 0) deadline_ = options_.duration;
    properties_[property::kOrigin] = "record";
    properties_[property::kControl] = listener.controlAddress();
    if (!kernelShowsPages()) {
        warn(
            "Holes and retained pages cannot be seen, since the kernel has no /proc/PID/pagemap, as under "
            "gVisor. "
            "On another machine, `heapscape replay` of this trace measures them.");
    }
    saveProperties();
    store_.commitSoon();
}

void Collector::saveProperties() {
    for (auto& [key, value] : cgroup_.read()) properties_[key] = std::move(value);
    store_.write([properties = properties_](TraceWriter& trace) { trace.setProperties(properties); });
}

void Collector::warn(const std::string& sentence) {
    property::addWarning(properties_, sentence);
}

std::optional<std::string> Collector::takeNews() {
    std::optional<std::string> news = store_.takeNews();
    // A script may start one program a thousand times.
    if (!news || newsTaken_.size() >= kMaxWarnings) return std::nullopt;
    newsTaken_.insert(*news);
    return news;
}

void Collector::wait(int other) {
    std::vector<pollfd> watched{{other, POLLIN, 0}, {doneSignal_.get(), POLLIN, 0}};
    for (const int descriptor : listener_.descriptors()) watched.push_back({descriptor, POLLIN, 0});
    for (const Watched& image : images_) {
        if (!image.isEnding) watched.push_back({image.process.get(), POLLIN, 0});
    }
    clock_.update();
    const Nanoseconds next = std::min(nextCommit_, deadline_.value_or(nextCommit_));
    poll(watched.data(), watched.size(),
         next > clock_.now() ? static_cast<int>(raw(next - clock_.now()) / raw(milliseconds(1))) + 1 : 0);
}

void Collector::work(const std::function<std::optional<int>(int64_t pid)>& statusOf) {
    eventfd_t ignored = 0;
    eventfd_read(doneSignal_.get(), &ignored);
    // A process's last Hello comes before its exit, so exits are looked for first and acted on last.
    std::vector<Watched*> exited;
    for (Watched& image : images_) {
        if (!image.isEnding && hasExited(image.process, image.recorder->origin().pid))
            exited.push_back(&image);
    }
    for (Message& message : listener_.receive()) handle(std::move(message));
    for (Watched* image : exited) {
        if (!std::exchange(image->isEnding, true))
            image->recorder->end(ImageRecorder::End::ProcessGone, statusOf(image->recorder->origin().pid));
    }
    for (Watched& image : images_) {
        if (image.recorder->isExiting()) takeLastLook(image);
    }
    clock_.update();
    const Nanoseconds now = clock_.now();
    images_.remove_if([&](const Watched& image) {
        if (!image.recorder->isDone()) return false;
        if (image.recorder->origin().holdsExit && image.recorder->result().ending == Ending::Exited) {
            wantsToStop_ = true;
            return false;
        }
        retire(image);
        return true;
    });
    wantsToStop_ |= (deadline_ && now >= *deadline_) || store_.failure();
    if (now >= nextCgroupReading_) {
        saveProperties();
        listener_.leaveEmptyNetworks();
        std::erase_if(ancestors_, [&](const auto& entry) {
            return entry.second.endedAt && now - *entry.second.endedAt > kAncestorMemory;
        });
        nextCgroupReading_ = now + kCgroupPeriod;
    }
    if (now >= nextCommit_) {
        store_.commitSoon();
        nextCommit_ = now + kCommitPeriod;
    }
}

Nanoseconds Collector::now() {
    clock_.update();
    return clock_.now();
}

void Collector::startDuration() {
    if (options_.duration) deadline_ = now() + *options_.duration;
}

std::optional<StreamId> Collector::readyStreamOf(int64_t pid) const {
    for (const Watched& image : images_) {
        const ImageRecorder& recorder = *image.recorder;
        if (recorder.origin().pid == pid && !image.isEnding && recorder.isReady()) return recorder.stream();
    }
    return std::nullopt;
}

void Collector::handle(Message message) {
    if (message.hello.request == probe::Request::Stop) {
        wantsToStop_ = true;
    } else if (message.hello.request == probe::Request::Start) {
        if (session_.startStamp != UINT64_MAX) return;
        session_.startStamp = clock_.update();
        startDuration();
        for (const Watched& image : images_) image.recorder->wake();
    } else if (message.hello.request == probe::Request::Listen) {
        listener_.adopt(std::move(message.memory), message.hello.network);
    } else if (const probe::FailedCall& call = message.hello.failure;
               message.hello.request == probe::Request::Failure) {
        if (++processesRefused_ > kMaxWarnings) return;
        warn(fmt::format("Process {} could not be recorded: the system call {} failed in it ({}).",
                         message.pid, printable({call.name, strnlen(call.name, sizeof call.name)}),
                         std::strerror(static_cast<int>(call.error))));
    } else {
        const int64_t pid = message.pid;
        try {
            admit(std::move(message));
        } catch (const std::exception& error) {
            if (++processesRefused_ <= kMaxWarnings)
                warn(fmt::format("Process {} could not be recorded: {}.", pid, error.what()));
        }
    }
}

void Collector::releaseOnceStored(const Descriptor& memory) {
    const auto image = std::make_shared<SharedImage>(Descriptor(fcntl(memory.get(), F_DUPFD_CLOEXEC, 0)));
    store_.afterFirstStream([image] { image->admit(); });
}

void Collector::admit(Message message) {
    if (message.hello.awaitsAdmission != 0) releaseOnceStored(message.memory);
    ImageOrigin origin{
        .hello = message.hello, .pid = message.pid, .holdsExit = message.pid == options_.holdsExitOf};
    if (const auto ended = awaitingExec_.extract(message.pid)) origin.execedFrom = ended.mapped();
    const auto parent = ancestors_.find(message.hello.forkedFrom);
    if (parent != ancestors_.end()) origin.forkedFrom = parent->second.lineage;
    for (Watched& image : images_) {
        // The child's thread is about to wait for the parent's.
        if (image.recorder->lineage() == origin.forkedFrom) image.recorder->wake();
        if (image.recorder->origin().pid != message.pid || message.hello.forkedFrom != 0 ||
            image.hasSuccessor)
            continue;
        origin.execedFrom = image.recorder->stream();
        image.recorder->end(ImageRecorder::End::Replaced);
        image.isEnding = image.hasSuccessor = true;
    }
    if (origin.execedFrom == StreamId::None) ++summary_.processes;
    const bool isSpawned =
        summary_.images++ != 0 && message.hello.forkedFrom == 0 && origin.execedFrom == StreamId::None;
    origin.wasAttachedTo = options_.attachedTo != 0 && message.hello.forkedFrom == 0;
    if (origin.wasAttachedTo) {
        origin.execedFrom = readyStreamOf(parentOfProcess(message.pid)).value_or(StreamId::None);
    } else if (isSpawned) {
        --spawnsUnaccounted_;
    }
    Descriptor process(probe::systemCall(SYS_pidfd_open, message.pid, 0));
    auto recorder = std::make_unique<ImageRecorder>(session_, std::move(origin), std::move(message.memory));
    ancestors_[message.hello.image] = {recorder->lineage()};
    images_.push_back({std::move(recorder), std::move(process)});
}

void Collector::takeLastLook(Watched& image) {
    if (options_.lastLook == nullptr || image.isEnding || std::exchange(image.hadLastLook, true)) return;
    ImageRecorder& recorder = *image.recorder;
    options_.lastLook->lookInto(recorder.origin().pid, recorder.stream(), recorder.isExiting(), [this] {
        clock_.update();
        return clock_.now();
    });
    recorder.releaseExit();
}

void Collector::retire(const Watched& image) {
    const ImageRecorder& recorder = *image.recorder;
    const StreamInfo& stream = recorder.result();
    summary_.events += recorder.events();
    spawnsUnaccounted_ += recorder.programsSpawned();
    summary_.waited += Nanoseconds{property::number(stream.properties, property::kWaited).value_or(0)};
    summary_.length = std::max(summary_.length, stream.endTime);
    summary_.lostEvents += stream.lostEvents;
    for (const std::string& sentence : property::warnings(stream.properties)) {
        if (std::ranges::count(summary_.warnings, sentence) != 0) continue;
        if (summary_.warnings.size() < kMaxWarnings) {
            summary_.warnings.push_back(sentence);
        } else {
            ++warningsUnsaid_;
        }
    }
    ancestors_[recorder.origin().hello.image].endedAt = clock_.now();
    if (stream.ending == Ending::Execed && !image.hasSuccessor) awaitingExec_[stream.pid] = stream.id;
}

std::vector<int64_t> Collector::livePids() const {
    std::vector<int64_t> pids;
    for (const Watched& image : images_) {
        if (!image.isEnding) pids.push_back(image.recorder->origin().pid);
    }
    return pids;
}

void Collector::endStreams() {
    if (std::exchange(streamsHaveEnded_, true)) return;
    for (Watched& image : images_) takeLastLook(image);
    for (const Watched& image : images_) image.recorder->end(ImageRecorder::End::RecordingOver);
    for (const Watched& image : images_) {
        image.recorder->waitUntilDone();
        retire(image);
    }
    // Not sooner, or a parent would count its refused child as unrecorded.
    listener_.turnAway();
}

RecordSummary Collector::close() {
    endStreams();
    // If the recording ends first, a program may simply not have said Hello yet.
    if (const int64_t missed = std::max<int64_t>(spawnsUnaccounted_, 0) + std::ssize(awaitingExec_);
        missed > 0 && options_.attachedTo != 0) {
        warn(fmt::format(
            "{} of the programs that were started went unrecorded: an attach follows forks, but no "
            "exec. Attach to those too, or start the service under `heapscape record`.",
            missed));
    } else if (missed > 0 && images_.empty()) {
        warn(fmt::format("{} of the programs that were started went unrecorded. {}", missed, kUnreachable));
    }
    if (summary_.images == 0 && processesRefused_ == 0)
        warn(fmt::format("Nothing was recorded: the program ended before the recorder started in it. {}",
                         kUnreachable));
    if (processesRefused_ > kMaxWarnings)
        warn(fmt::format("{} more processes could not be recorded.", processesRefused_ - kMaxWarnings));
    if (warningsUnsaid_ != 0) {
        summary_.warnings.push_back(fmt::format(
            "{} more warnings are not shown here; `heapscape report --pid PID` has those of each process.",
            warningsUnsaid_));
    }
    saveProperties();
    summary_.trace = store_.close([&](TraceWriter& trace) {
        if (options_.lastLook != nullptr) summary_.lastLook = options_.lastLook->store(trace);
    });
    std::erase_if(summary_.warnings,
                  [&](const std::string& sentence) { return newsTaken_.contains(sentence); });
    if (auto news = store_.takeNews(); news && std::ranges::count(summary_.warnings, *news) == 0)
        summary_.warnings.push_back(std::move(*news));
    if (const auto cause = store_.namingFailure())
        warn(fmt::format("Some frames have no names ({}); run `heapscape symbolize`.", *cause));
    for (const std::string& sentence : property::warnings(properties_)) summary_.warnings.push_back(sentence);
    return summary_;
}

}  // namespace heapscape::recorder
