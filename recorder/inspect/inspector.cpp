#include "recorder/inspect/inspector.h"

#include <fmt/format.h>
#include <malloc.h>

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/inspect/core_file.h"
#include "recorder/inspect/inspection_writer.h"

namespace heapscape::recorder {
namespace {

// Holds back the signals that would end us, so that a clone is never left behind.
class EndingSignals {
public:
    EndingSignals() {
        sigemptyset(&signals_);
        for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
            struct sigaction action {};
            if (sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN)
                sigaddset(&signals_, number);
        }
        pthread_sigmask(SIG_BLOCK, &signals_, &before_);
    }
    ~EndingSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
    EndingSignals(const EndingSignals&) = delete;
    EndingSignals& operator=(const EndingSignals&) = delete;

    // The one that came within that time, or 0.
    int await(Nanoseconds time) const {
        const timespec limit{static_cast<time_t>(raw(time) / 1'000'000'000),
                             static_cast<long>(raw(time) % 1'000'000'000)};
        return std::max(0, sigtimedwait(&signals_, nullptr, &limit));
    }

private:
    sigset_t signals_{};
    sigset_t before_{};
};

std::string describeOutcome(const Inspection& inspection) {
    const std::string pause =
        inspection.pause == Nanoseconds{}
            ? "was not stopped"
            : "stood still for " + formatDuration(inspection.pause.value_or(Nanoseconds{}));
    uint64_t blocks = 0;
    for (const FoundHeap& heap : inspection.survey.heaps) blocks += heap.blocks.size();
    return fmt::format("{} resident, {}; it {}", formatBytes(inspection.facts.pages.info.anonymous),
                       inspection.survey.heaps.empty() ? "blocks unknown" : formatCount(blocks) + " blocks",
                       pause);
}

class Inspector {
public:
    Inspector(int64_t pid, const InspectorOptions& options) : options_(options), root_(pid) {
        if (root_.pid() == getpid())
            throw Error(root_.subject(), "that is heapscape itself", "give another process");
        openMemory(root_);
    }

    void run() {
        // A live file is there at once, and is whole after each inspection.
        TraceWriter trace(options_.output, options_.overwrite,
                          options_.every ? TraceWriter::Mode::Live : TraceWriter::Mode::WhenClosed);
        Properties properties = describeHost();
        properties[property::kOrigin] = "inspect";
        trace.setProperties(properties);
        warnOfDescendants(trace);
        CgroupWatch cgroup = cgroupOf(root_);
        InspectionWriter writer(trace);
        for (Nanoseconds due;;) {
            trace.setProperties(cgroup.read());
            if (!inspectAll(writer, trace) || !options_.every) break;
            trace.commit();
            malloc_trim(0);
            while (due <= now()) due += *options_.every;
            if (due > options_.duration.value_or(due) || !restUntil(due)) break;
        }
        writer.endAll(lastTime_);
        trace.close();
    }

private:
    Nanoseconds now() const {
        const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start_;
        return Nanoseconds{static_cast<uint64_t>(time.count())};
    }

    // A shell or a master is often all that has the number one knows.
    void warnOfDescendants(TraceWriter& trace) {
        std::vector<int64_t> others = options_.wantsTree ? std::vector<int64_t>() : root_.descendants();
        std::erase(others, getpid());
        if (others.empty()) return;
        property::addWarning(
            warnings_, fmt::format("Its children were not inspected: `--tree` takes in {} more {}.",
                                   formatCount(others.size()), others.size() == 1 ? "process" : "processes"));
        trace.setProperties(warnings_);
    }

    // False if told to end, or if the process has.
    bool restUntil(Nanoseconds due) const {
        for (Nanoseconds time = now(); time < due; time = now()) {
            if (signals_.await(std::min(due - time, milliseconds(1000))) != 0) return false;
            if (root_.threads().empty()) {
                options_.say(root_.subject() + " has exited");
                return false;
            }
        }
        return true;
    }

    // Parents first. Returns whether to go on.
    bool inspectAll(InspectionWriter& writer, TraceWriter& trace) {
        std::vector<int64_t> pids{root_.pid()};
        if (options_.wantsTree) std::ranges::copy(root_.descendants(), std::back_inserter(pids));
        std::erase(pids, getpid());
        for (const int64_t gone : known_) {
            if (std::ranges::count(pids, gone) == 0) writer.end(gone, Ending::Exited, now());
        }
        // The processes of one round share a time, so that their sizes add up at it.
        const Nanoseconds time = known_.empty() ? Nanoseconds{} : now();
        for (const int64_t pid : pids) {
            try {
                std::optional<ProcessFolder> other;
                inspectOne(pid == root_.pid() ? root_ : other.emplace(pid), writer, time);
            } catch (const Refusal& refusal) {
                if (pid == root_.pid() && known_.empty()) throw;
                leaveOut(refusal.what(), trace);
            }
            if (const int signal = signals_.await({}); signal != 0) {
                if (options_.every) return false;
                raise(signal);  // delivered once the unfinished file is gone
                throw Error("interrupted");
            }
        }
        known_ = pids;
        return true;
    }

    void inspectOne(const ProcessFolder& process, InspectionWriter& writer, Nanoseconds time) {
        Inspection inspection = inspectProcess(process, options_.inspection);
        if (options_.every || options_.wantsTree)
            options_.say(fmt::format("{}: {}", process.subject(), describeOutcome(inspection)));
        if (const std::optional<std::string> why = writer.add(std::move(inspection), time))
            options_.say("this inspection is left out. " + *why);
        if (!options_.every) writer.end(process.pid(), Ending::Stopped, time);
        lastTime_ = time;
    }

    void leaveOut(const std::string& why, TraceWriter& trace) {
        constexpr size_t kMostWarnings = 10;
        options_.say(why);
        if (property::warnings(warnings_).size() < kMostWarnings)
            property::addWarning(warnings_, fmt::format("An inspection is missing: {}.", why));
        trace.setProperties(warnings_);
    }

    const InspectorOptions& options_;
    const EndingSignals signals_;
    const ProcessFolder root_;
    const Deadline start_ = std::chrono::steady_clock::now();
    Nanoseconds lastTime_;
    std::vector<int64_t> known_;
    Properties warnings_;
};

}  // namespace

void inspectRunning(int64_t pid, const InspectorOptions& options) {
    offerToOomKiller(getpid());
    Inspector(pid, options).run();
}

void inspectCore(const std::string& path, const InspectorOptions& options) {
    std::unique_ptr<ProcessImage> image = openCore(path);
    TraceWriter trace(options.output, options.overwrite);
    Inspection inspection = examine(*image, options.inspection);
    inspection.method = property::kByCoreFile;
    trace.setProperties({{property::kOrigin, "inspect"},
                         {property::kPageSize, std::to_string(raw(image->facts().pageSize))}});
    image.reset();
    InspectionWriter writer(trace);
    writer.add(std::move(inspection), {});
    writer.endAll({});
    trace.close();
}

}  // namespace heapscape::recorder
