// The trace of a running recording, for many threads at once. Writing, naming frames and moving the
// rolling window each have a thread, so that neither the disk nor libdw ever holds up a ring.
// A commit holds every stack that its segments refer to.
#pragma once

#include <atomic>

#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "recorder/collector/encoder_pool.h"
#include "recorder/collector/rolling_window.h"
#include "recorder/collector/window_budget.h"
#include "recorder/collector/work_queue.h"
#include "recorder/symbols/symbolizer.h"

namespace heapscape::recorder {

// What a process had when it was attached to, which is known only some time later.
struct StreamBeginning {
    std::vector<BaselinePart> blocks{};  // none if they are unknown
    std::vector<Note> notes{};           // of its mappings
    Properties properties{};
};

class RecordingStore {
public:
    RecordingStore(const std::filesystem::path& path, Overwrite overwrite, std::optional<Bytes> keep);
    ~RecordingStore();

    StreamId newStream() { return StreamId{++streams_}; }
    ThreadId newThread() { return ThreadId{++threads_}; }
    // `candidates` are the paths at which its file may be found.
    std::pair<ModuleId, std::shared_ptr<ModuleFile>> addModule(const Module& module,
                                                               const std::vector<std::string>& candidates);
    template <typename Use>
    auto withStacks(Use&& use) {
        const std::lock_guard guard(stacksMutex_);
        return use(stacks_);
    }

    StreamWriter::Sink sink();
    // Packs on the pool. Segments are saved in the order in which they came, whichever way that was.
    StreamWriter::Packer packer();
    void write(std::function<void(TraceWriter&)> job);
    // For a stream that begins mid-run, with a segment that has one Tick alone. No window moves in between.
    void awaitBeginning(StreamId stream);
    void addBeginning(StreamId stream, StreamBeginning beginning);
    // Starts a commit, unless the last one is still waiting.
    void commitSoon();
    // Calls `then`, on the writing thread, once a commit holds a stream.
    void afterFirstStream(std::function<void()> then);
    // A warning that cannot wait for the end of the recording, if there is a new one.
    std::optional<std::string> takeNews();
    void addNews(std::string sentence);
    // Why nothing more can be written, if so.
    std::optional<std::string> failure();
    // Why no more frames are named, if so.
    std::optional<std::string> namingFailure() { return naming_.failure(); }
    // No other thread may use the store any more. Returns where the trace is now, since it may have been
    // moved. Throws Error if writing has failed. `lastly` may read all the rest from the file, and add to it.
    std::filesystem::path close(const std::function<void(TraceWriter&)>& lastly = {});

private:
    struct LateBeginning {
        std::optional<SegmentInfo> firstSegment{};
        StreamInfo latest{};
        bool hasCome = false;
        bool hasBlocks = false;
        Properties properties{};
    };

    static size_t mostEncoders();
    void waitUntilIdle();
    // These run on the writing thread.
    void save(StreamInfo stream, const PackedSegment& segment);
    void amend(StreamInfo& stream, const PackedSegment& segment);
    void commit();
    void announceFirstStream();
    void moveWindow(std::optional<double> fraction);
    void apply(const WindowMove& move, Bytes usedWhenPlanned);
    // This runs on the naming thread.
    void name(const std::vector<std::pair<FrameId, Frame>>& frames);

    std::atomic<uint32_t> streams_{0};
    std::atomic<uint32_t> threads_{0};
    std::atomic<bool> commitWaiting_{false};

    std::mutex newsMutex_;
    std::optional<std::string> news_;

    std::mutex stacksMutex_;  // guards these two
    StackInterner stacks_;
    std::map<ModuleId, std::shared_ptr<ModuleFile>> files_;

    // The writing thread's. The maps are kept only for a rolling window.
    TraceWriter trace_;
    std::map<StreamId, StreamInfo> latest_;
    std::map<StreamId, WindowStart> starts_;
    std::map<StreamId, LateBeginning> beginnings_;
    std::optional<WindowBudget> window_;
    bool moving_ = false;
    bool hasStream_ = false;
    std::vector<std::function<void()>> awaitingFirstStream_;

    std::map<ModuleId, Symbolizer> symbolizers_;  // the naming thread's

    EncoderPool encoders_{mostEncoders()};
    WorkQueue writing_{1024};
    WorkQueue naming_{SIZE_MAX};
    WorkQueue moves_{SIZE_MAX};
};

}  // namespace heapscape::recorder
