// Writes the tables of a trace. Nothing is visible to readers before commit(), and a file whose writer
// dies opens as of the last commit. Not thread-safe. Every method throws Error, for a full disk say.
//
//     TraceWriter trace(path, Overwrite::No);
//     StreamWriter stream({.id = StreamId{1}, .pid = 42}, trace);
//     stream.add(event);
//     stream.finish(Ending::Exited);
//     trace.close();
#pragma once

#include <memory>
#include <span>

#include "formats/codec/segment.h"
#include "formats/output_file.h"
#include "formats/page_sample.h"
#include "formats/stacks.h"
#include "formats/stream.h"

namespace heapscape {

struct BaselinePart;
struct HistoryChange;
struct PointerScan;

// Modules, frames and stacks that are new since the last were stored. Ids follow on from those.
struct NewStacks {
    std::vector<std::pair<ModuleId, Module>> modules;
    std::vector<std::pair<FrameId, Frame>> frames;
    StackId firstNode = StackId::None;
    std::vector<StackNode> nodes;
};

class TraceWriter {
public:
    enum class Mode {
        WhenClosed,  // the file appears at close(), or never
        Live,        // it appears at once, and can be read or renamed while it grows
    };

    TraceWriter(const std::filesystem::path& path, Overwrite overwrite, Mode mode = Mode::WhenClosed);
    // Opens a trace that nobody is writing, to add source lines.
    static TraceWriter amend(const std::filesystem::path& path);
    TraceWriter(TraceWriter&&) noexcept;
    ~TraceWriter();

    void setProperties(const Properties& properties);  // adds to, or replaces, those of the trace
    void saveStream(const StreamInfo& stream);
    void saveThread(StreamId stream, const ThreadInfo& thread);
    // Saves the stream too. A segment with neither events nor notes is not stored.
    void addSegment(const StreamInfo& stream, const PackedSegment& segment);
    void addStacks(const NewStacks& added);
    void setSourceLines(FrameId frame, std::span<const SourceLine> lines);
    void addPageSample(StreamId stream, const PageSample& sample);
    void addPointerScan(StreamId stream, const PointerScan& scan);
    void replaceBaseline(StreamId stream, std::span<const BaselineBlock> blocks);
    void replaceBaselineParts(StreamId stream, const std::vector<BaselinePart>& parts);

    // For a rolling window. Drops the segments below `index`, and the page samples and threads that only
    // they need; the caller stores the baseline and the stream's new beginning in the same commit.
    void dropBefore(StreamId stream, uint64_t index, EventNumber firstEvent,
                    std::span<const ThreadId> threads);
    void replaceNotes(StreamId stream, uint64_t index, const Blob& packed);
    void changeHistory(StreamId stream, const HistoryChange& change);
    void dropStream(StreamId stream);
    Bytes bytesInUse() const;
    Bytes bytesOfBaselines() const;
    // Empties the -wal file whenever a commit leaves it above this size, unless a reader needs it.
    void limitLog(Bytes size);
    // Commits, and gives free pages back until the file has this size, or has none.
    void shrinkTo(Bytes size);

    // Where the file was at the last commit.
    const std::filesystem::path& path() const;

    // Throws Error, too, if a live trace has been deleted.
    void commit();
    // Commits, and leaves a single file.
    void close();

private:
    struct State;
    explicit TraceWriter(std::unique_ptr<State> state);
    std::unique_ptr<State> state_;
};

}  // namespace heapscape
