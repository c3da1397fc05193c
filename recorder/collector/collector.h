// The collector's main thread: admits process images, tells each image's thread when its process has
// gone, and commits. It knows nothing of who started the program.
#pragma once

#include <list>

#include "recorder/collector/image_recorder.h"
#include "recorder/collector/last_look.h"
#include "recorder/collector/listener.h"
#include "recorder/system/host.h"

namespace heapscape::recorder {

struct CollectorOptions {
    std::filesystem::path output;
    Overwrite overwrite = Overwrite::No;
    std::filesystem::path allocatorLibrary{};  // if the program was put on another allocator than its own
    bool paused = false;
    std::optional<Bytes> keep{};
    std::optional<Nanoseconds> duration{};
    int64_t holdsExitOf = 0;  // a process whose exit must wait until the trace is closed
    LastLook* lastLook = nullptr;
    PatchPlanner planner{};  // without one, no linked-in allocator is recorded
    // The first of the running processes that are recorded. Each needs RecordingStore::addBeginning().
    int64_t attachedTo = 0;
};

struct RecordSummary {
    std::filesystem::path trace;  // where it is now
    uint64_t events = 0;
    uint64_t lostEvents = 0;
    Nanoseconds waited{};  // for the collector, by all threads of all processes
    Nanoseconds length{};
    uint64_t images = 0;
    uint64_t processes = 0;
    std::vector<std::string> warnings;
    std::vector<std::string> lastLook;  // what that has to say
};

class Collector {
public:
    Collector(CollectorOptions options, Listener& listener, const probe::Settings& settings,
              const TraceClock& clock);

    // Waits a short while for something to happen, or for `other` to be readable.
    void wait(int other);
    // Handles what has happened. `statusOf` gives the wait status of a process that has gone, if known.
    void work(const std::function<std::optional<int>(int64_t pid)>& statusOf);

    // The duration is over, someone asked to stop, or the trace cannot be written.
    bool wantsToStop() const { return wantsToStop_; }
    // A warning that cannot wait for the summary, if there is a new one.
    std::optional<std::string> takeNews();
    std::vector<int64_t> livePids() const;
    bool isIdle() const { return images_.empty(); }

    // For whoever attaches.
    std::optional<StreamId> readyStreamOf(int64_t pid) const;
    RecordingStore& store() { return store_; }
    Nanoseconds now();
    void startDuration();  // anew
    void warn(const std::string& sentence);
    void endStreams();

    // Ends every stream and closes the trace. Throws Error if the trace could not be written.
    RecordSummary close();

private:
    struct Watched {
        std::unique_ptr<ImageRecorder> recorder;
        Descriptor process;  // readable once it has exited
        bool isEnding = false;
        bool hasSuccessor = false;
        bool hadLastLook = false;
    };
    struct Ancestor {
        std::shared_ptr<Lineage> lineage;
        std::optional<Nanoseconds> endedAt{};
    };

    void handle(Message message);
    void admit(Message message);
    void takeLastLook(Watched& image);
    void retire(const Watched& image);
    void releaseOnceStored(const Descriptor& memory);
    void saveProperties();

    const CollectorOptions options_;
    Listener& listener_;
    Descriptor doneSignal_;
    RecordingStore store_;
    Session session_;
    TraceClock clock_;
    CgroupWatch cgroup_;
    std::map<uint64_t, Ancestor> ancestors_;    // by image
    std::map<int64_t, StreamId> awaitingExec_;  // by pid: exec'ed, with no successor yet
    Properties properties_;
    RecordSummary summary_;
    std::set<std::string> newsTaken_;
    uint64_t processesRefused_ = 0;
    uint64_t warningsUnsaid_ = 0;    // of streams, beyond those in the summary
    int64_t spawnsUnaccounted_ = 0;  // programs started, less those that have said Hello
    Nanoseconds nextCommit_;
    Nanoseconds nextCgroupReading_;
    std::optional<Nanoseconds> deadline_;
    bool wantsToStop_ = false;
    bool streamsHaveEnded_ = false;
    std::list<Watched> images_;  // last, since their threads use the rest
};

}  // namespace heapscape::recorder
