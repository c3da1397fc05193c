#include "recorder/collector/image_recorder.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/wait.h>

#include "formats/properties.h"
#include "formats/secrets.h"
#include "recorder/collector/image_description.h"

namespace heapscape::recorder {

using namespace probe;

namespace {

// With the store's commits, this bounds what a killed collector loses.
constexpr Nanoseconds kFlushPeriod = milliseconds(500);
constexpr Nanoseconds kCounterPeriod = milliseconds(100);
// These bound the error of an event's time, since a thread that holds the gate reads no clock.
constexpr Nanoseconds kBusySleep = milliseconds(4);
constexpr Nanoseconds kQuietSleep = milliseconds(20);
constexpr Nanoseconds kQuietAfter = milliseconds(200);

// Has the kernel mark a futex when this thread dies. The list that names it stays in our own memory,
// which a robust pthread mutex would not allow.
class LifeSign {
public:
    explicit LifeSign(std::atomic<uint32_t>& word) {
        word = static_cast<uint32_t>(gettid());
        head_ = {{&entry_}, reinterpret_cast<intptr_t>(&word) - reinterpret_cast<intptr_t>(&entry_), nullptr};
        systemCall(SYS_set_robust_list, &head_, sizeof head_);
    }
    ~LifeSign() { systemCall(SYS_set_robust_list, nullptr, sizeof head_); }

private:
    robust_list_head head_{};
    robust_list entry_{&head_.list};
};

}  // namespace

ImageRecorder::ImageRecorder(Session& session, ImageOrigin origin, Descriptor memory)
    : session_(session),
      origin_(std::move(origin)),
      stream_(session.store.newStream()),
      shared_(std::move(memory)),
      memory_(origin_.pid),
      clock_(session.clock),
      thread_(&ImageRecorder::run, this) {}

ImageRecorder::~ImageRecorder() {
    end(End::RecordingOver);
    dismissed_ = true;
    dismissed_.notify_all();
    thread_.join();
}

void ImageRecorder::end(End why, std::optional<int> waitStatus) {
    if (end_ != End::NotYet) return;
    waitStatus_ = waitStatus;
    end_ = why;
    wake();
}

void ImageRecorder::releaseExit() {
    ImageHeader& header = shared_.header();
    header.exitAnswered = !origin_.holdsExit;
    wakeAll(header.exitAnswered);
}

// The thread outlives the recording where the process's exit must wait for the trace to be closed: the probe
// goes on waiting only while this thread's sign of life is there.
void ImageRecorder::run() {
    ImageHeader& header = shared_.header();
    const LifeSign lifeSign(header.collectorLife);
    try {
        record();
    } catch (const std::exception& error) {
        property::addWarning(result_.properties, fmt::format("Process {} was not recorded to its end: {}.",
                                                             origin_.pid, error.what()));
    }
    lineage_->end();
    if (!origin_.holdsExit) header.recording = Recording::Off;
    done_ = true;
    done_.notify_all();
    session_.onImageDone();
    if (origin_.holdsExit) dismissed_.wait(false);
    header.recording = Recording::Off;
    wakeAll(header.exitAnswered);
}

// A forked child is described by its parent's thread, once that has merged as far as the fork.
Inheritance ImageRecorder::describe() {
    Inheritance start = origin_.forkedFrom
                            ? origin_.forkedFrom->inherit(origin_.hello)
                            : Inheritance{describeImage(shared_.header().description, session_.settings,
                                                        session_.chosenLibrary)};
    StreamInfo& stream = start.stream;
    clock_.update();
    stream.id = stream_;
    stream.pid = origin_.pid;
    stream.startTime = clock_.timeOf(origin_.hello.stamp);
    if (!origin_.forkedFrom) stream.parent = origin_.execedFrom;
    // Either way the process holds blocks that the trace never saw made.
    const bool parentUnknown = origin_.hello.forkedFrom != 0 && !origin_.forkedFrom;
    if (parentUnknown || origin_.wasAttachedTo || origin_.hello.stamp < session_.startStamp)
        stream.beginning = Beginning::MidRun;
    stream.properties[property::kParentPid] = std::to_string(origin_.hello.parentPid);
    stream.properties[property::kOwnMappings] = "seen";
    if (cpu_set_t cpus; sched_getaffinity(static_cast<pid_t>(origin_.pid), sizeof cpus, &cpus) == 0) {
        stream.properties[property::kAllowedCpus] = std::to_string(CPU_COUNT(&cpus));
    }
    return start;
}

void ImageRecorder::record() {
    ImageHeader& header = shared_.header();
    const auto [stream, inherited, heaps] = describe();
    ImageStreams streams(session_.store, clock_, stream);
    lineage_->describe(stream);
    if (origin_.wasAttachedTo) {
        session_.store.awaitBeginning(stream_);
        streams.heap().add(Note{.time = stream.startTime});
        streams.heap().flush();
    }
    LinkedHeaps linked({session_.planner, session_.signs, session_.store, !session_.chosenLibrary.empty()},
                       header, streams, unseen_, *lineage_);
    for (const HeapDescription& heap : heaps) linked.adopt(heap);
    OwnMappings mappings(streams);
    mappings.inherit(inherited, origin_.hello.stamp);
    Merger merger(shared_, session_.store, clock_, streams, mappings, unseen_, *lineage_);
    merger.passPatchingTo(linked);
    ResidencySampler sampler(memory_, shared_, session_.walks, session_.store, streams, mappings,
                             origin_.forkedFrom ? stream.parent : StreamId::None);

    Properties& properties = streams.heap().info().properties;
    Ending ending = Ending::CutOff;
    try {
        ending = follow(streams, merger, sampler);
    } catch (const std::exception& error) {
        property::addWarning(properties, fmt::format("Recording stopped early: {}.", error.what()));
    }
    sampler.finish();
    unseen_.waitForSearches();
    unseen_.report(properties);
    if (header.withdrew != 0) {
        property::addWarning(
            properties,
            "Recording stopped when the process installed a seccomp filter, which might have killed it for "
            "the probe's calls; `heapscape record --attach` checks the filter first.");
    }
    if (const uint32_t count = header.unrecordedChildren; count != 0) {
        property::addWarning(properties,
                             fmt::format("{} forked children were not recorded: they were under a seccomp "
                                         "filter, in another network namespace or out of descriptors.",
                                         count));
    }
    noteWaiting(properties);
    properties[property::kProbeBytes] = std::to_string(raw(shared_.backedBytes()));
    // We learn of an exit later than the parent does, whose share of the pages has risen by then. Ending the
    // stream now would count those pages twice.
    const bool sawExit =
        ending == Ending::Exited && header.exiting != 0 && sampler.lastSeen() != Nanoseconds{};
    streams.finish(ending, sawExit ? sampler.lastSeen() : clock_.now());
    result_ = streams.heap().info();
    furtherEvents_ = streams.eventsOfFurtherHeaps();
}

uint64_t ImageRecorder::mergeAndPace(uint64_t stamp, ImageStreams& streams, Merger& merger) {
    const Nanoseconds began = monotonicTime();
    const uint64_t records = merger.mergeUpTo(stamp);
    const Pace pace = pacer_.after({began, monotonicTime(), records, merger.backlog()});
    streams.heap().setEncoding(pace.encoding, pace.usesPool ? session_.store.packer() : nullptr);
    // A store would take the line from every thread of the program.
    std::atomic<uint8_t>& thinning = shared_.header().stackThinning;
    if (thinning != pace.stackThinning) thinning = pace.stackThinning;
    return records;
}

// Nothing marks the rings of an implant's threads when they all go at once.
bool ImageRecorder::hasExeced(const Merger& merger) const {
    const ImageHeader& header = shared_.header();
    if (header.execsUnderWay == 0) return false;
    if (header.description.isImplanted == 0) return merger.writersAreGone();
    const std::string maps = Descriptor::reading(fmt::format("/proc/{}/maps", origin_.pid)).contents();
    return !maps.empty() && maps.find("/memfd:heapscape ") == std::string::npos;
}

void ImageRecorder::noteWaiting(Properties& properties) const {
    properties[property::kWaited] = std::to_string(shared_.header().nanosecondsWaited);
}

// Servers name a worker by overwriting its first argument. What is left of the later ones is no part of that,
// and may be a password whose option has been overwritten.
void ImageRecorder::refreshNames(ImageStreams& streams) {
    streams.refreshThreadNames();
    const std::string arguments = memory_.commandLine();
    std::string title = arguments.substr(0, arguments.find('\0'));
    if (session_.settings.keepsSecrets == 0) title = withoutSecrets({title}).front();
    StreamInfo& stream = streams.heap().info();
    if (stream.command.empty() || title == stream.command.front()) return;
    title.erase(title.find_last_not_of(' ') + 1);
    if (title.empty() || property::text(stream.properties, property::kTitle) == title) return;
    // An idle worker has no segment to carry its first title to the file.
    const bool isFirst = stream.properties.insert_or_assign(property::kTitle, std::move(title)).second;
    if (isFirst) streams.heap().flush();
}

// Each turn cuts the time line at the present, reads the process's memory as of that cut, merges the rings up
// to it, and sleeps. The order is what puts a reading between the right two events.
//
// A process that is gone leaves only its rings to drain. One that is about to exit waits for a moment, and
// that is the only chance of a last sample. One that has exec'ed keeps its pid, so its end shows only in that
// all its threads have let go of their rings.
Ending ImageRecorder::follow(ImageStreams& streams, Merger& merger, ResidencySampler& sampler) {
    ImageHeader& header = shared_.header();
    Nanoseconds nextFlush = clock_.now() + kFlushPeriod;
    Nanoseconds nextCounters;
    Nanoseconds lastActive = clock_.now();
    bool exitSeen = false;
    for (uint64_t startStamp = 0;;) {
        // Set first, so that a doorbell rung from here on cuts the next sleep short.
        header.collectorAsleep = 1;
        // The recording has been paused from the beginning, or has just been started.
        if (const uint64_t wanted = session_.startStamp; wanted != startStamp) {
            merger.discardBefore(startStamp = wanted);
            header.recording = wanted == UINT64_MAX ? Recording::Paused : Recording::On;
        }
        End why = end_;
        // It has exec'ed a program that the probe did not reach, or has not reached yet.
        if (why == End::NotYet && hasExeced(merger)) why = End::Replaced;
        if (why == End::NotYet && header.withdrew != 0) why = End::RecordingOver;
        const bool isLast = why == End::RecordingOver || (!exitSeen && header.exiting != 0);
        exitSeen |= isLast;
        const uint64_t stamp = merger.cutAt(clock_.update());
        if (why == End::ProcessGone || why == End::Replaced) {
            header.imageHasGone = 1;
            merger.mergeRest(stamp);
            return endingAfter(why, streams.heap().info().properties);
        }
        if (isLast) {
            sampler.walkLast(clock_.now(), why == End::RecordingOver);
            refreshNames(streams);
            isExiting_ = header.exiting != 0;
            session_.holdsExits ? session_.onImageDone() : releaseExit();
        } else if (startStamp != UINT64_MAX) {
            sampler.beforeMerge(clock_.now(), merger.sawLazyPurge());
        }
        const uint64_t merged = mergeAndPace(stamp, streams, merger);
        sampler.afterMerge(stamp);
        isReady_ = true;
        if (why == End::RecordingOver) return header.exiting != 0 ? Ending::Exited : Ending::Stopped;
        if (isLast && origin_.holdsExit) return Ending::Exited;

        const Nanoseconds now = clock_.now();
        if (now >= nextFlush) {
            noteWaiting(streams.heap().info().properties);
            streams.flush();
            if (unseen_.report(streams.heap().info().properties)) streams.heap().flush();
            refreshNames(streams);
            nextFlush = now + kFlushPeriod;
        }
        if (merged != 0) lastActive = now;
        if (now >= nextCounters) {
            header.countersWanted = 1;
            nextCounters = now + kCounterPeriod;
        }
        sleepWhile(header.collectorAsleep, 1, now - lastActive > kQuietAfter ? kQuietSleep : kBusySleep);
    }
}

// Only a process that we or `record` waited for has a status. Of the others we know whether they called exit.
Ending ImageRecorder::endingAfter(End why, Properties& properties) {
    const ImageHeader& header = shared_.header();
    if (why == End::Replaced || header.execsUnderWay != 0) return Ending::Execed;
    if (!waitStatus_) return header.exiting != 0 ? Ending::Exited : Ending::CutOff;
    if (WIFSIGNALED(*waitStatus_)) {
        properties[property::kExitSignal] = std::to_string(WTERMSIG(*waitStatus_));
        return Ending::CutOff;
    }
    properties[property::kExitStatus] = std::to_string(WEXITSTATUS(*waitStatus_));
    return Ending::Exited;
}

}  // namespace heapscape::recorder
