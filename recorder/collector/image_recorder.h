// Records one process image on a thread of its own, from its Hello to its end. The thread sleeps on a
// futex in the shared memory, where the probe can wake it without a descriptor.
#pragma once

#include "recorder/collector/merger.h"
#include "recorder/collector/pacer.h"
#include "recorder/collector/residency_sampler.h"
#include "recorder/system/idle_cores.h"

namespace heapscape::recorder {

// What the images of a recording share.
struct Session {
    RecordingStore& store;
    const probe::Settings settings;
    const TraceClock clock;
    const std::filesystem::path chosenLibrary;  // by --allocator; else empty
    const PatchPlanner planner{};
    WalkSchedule walks{};
    SignSearch signs{};
    IdleCores idleCores{};
    std::atomic<uint64_t> startStamp{0};  // UINT64_MAX while paused
    std::function<void()> onImageDone{};  // or when one whose exit is held begins to exit
    bool holdsExits = false;              // each until ImageRecorder::releaseExit()
};

struct ImageOrigin {
    probe::Hello hello;
    int64_t pid = 0;
    std::shared_ptr<Lineage> forkedFrom{};
    StreamId execedFrom = StreamId::None;
    // The process's exit would kill the collector, so it must wait until the trace is closed.
    bool holdsExit = false;
    bool wasAttachedTo = false;  // then `execedFrom` is its parent's stream, if any
};

class ImageRecorder {
public:
    enum class End : uint8_t { NotYet, ProcessGone, Replaced, RecordingOver };

    ImageRecorder(Session& session, ImageOrigin origin, Descriptor memory);
    ~ImageRecorder();  // ends the recording of the image, and lets a held exit go on

    // Only the first end counts.
    void end(End why, std::optional<int> waitStatus = std::nullopt);
    void wake() { probe::ringDoorbell(shared_.header()); }

    // It has called exit, and has had its last sample.
    bool isExiting() const { return isExiting_; }
    void releaseExit();

    // It has read what the probe wrote before its thread began.
    bool isReady() const { return isReady_; }
    bool isDone() const { return done_; }
    void waitUntilDone() const { done_.wait(false); }
    const StreamInfo& result() const { return result_; }                   // once it is done
    uint64_t events() const { return result_.events() + furtherEvents_; }  // likewise, of all its heaps
    uint32_t programsSpawned() const { return shared_.header().programsSpawned; }
    StreamId stream() const { return stream_; }
    const ImageOrigin& origin() const { return origin_; }
    const std::shared_ptr<Lineage>& lineage() const { return lineage_; }

private:
    void run();
    Inheritance describe();
    void record();
    Ending follow(ImageStreams& streams, Merger& merger, ResidencySampler& sampler);
    uint64_t mergeAndPace(uint64_t stamp, ImageStreams& streams, Merger& merger);
    bool hasExeced(const Merger& merger) const;
    void noteWaiting(Properties& properties) const;
    void refreshNames(ImageStreams& streams);
    Ending endingAfter(End why, Properties& properties);

    Session& session_;
    const ImageOrigin origin_;
    const StreamId stream_;
    SharedImage shared_;
    ProcessMemory memory_;
    TraceClock clock_;
    UnseenWatch unseen_{session_.signs};
    Pacer pacer_{[this] { return session_.idleCores.at(probe::monotonicTime()); }};
    const std::shared_ptr<Lineage> lineage_ = std::make_shared<Lineage>();
    std::optional<int> waitStatus_;  // written before `end_`
    std::atomic<End> end_{End::NotYet};
    StreamInfo result_;
    std::atomic<bool> isExiting_{false};
    uint64_t furtherEvents_ = 0;
    std::atomic<bool> isReady_{false};
    std::atomic<bool> done_{false};
    std::atomic<bool> dismissed_{false};
    std::thread thread_;
};

}  // namespace heapscape::recorder
