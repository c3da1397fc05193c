// Reads a trace without changing it. The file may be closed, still being written, or left by a killed
// recorder; the reader sees it as it was when opened. Every method may be called from any thread.
#pragma once

#include <filesystem>
#include <memory>

#include "formats/codec/segment.h"
#include "formats/page_sample.h"
#include "formats/stacks.h"
#include "formats/stream.h"

namespace heapscape {

struct HistoryPoint;
struct PointerScan;

// Holding the read lock keeps a rolling window's old segments readable, but also keeps the recorder's
// write-ahead log growing. A reader that stays open for long should hold none.
enum class ReadLock : bool { Hold, None };

// Whether stacks that have Python frames are shown with those of the interpreter between them.
enum class InterpreterFrames : bool { Folded, Shown };

class TraceReader {
public:
    // Throws Error for a file that is missing, is no trace, or has a newer format.
    // `source` is the file that a temporary trace was imported from; path() and messages then name that.
    explicit TraceReader(const std::filesystem::path& path, ReadLock readLock = ReadLock::Hold,
                         const std::filesystem::path& source = {});
    ~TraceReader();

    // Whether the file starts like a SQLite database, and so is no text for the importers.
    static bool looksLikeTrace(const std::filesystem::path& path);

    const std::filesystem::path& path() const;
    const Properties& properties() const;
    const std::vector<StreamInfo>& streams() const;  // by id, so parents come first
    const StreamInfo& stream(StreamId id) const;
    bool isBeingWritten() const;
    // True if the writer never closed the file: it still runs, or it was killed or ran out of disk.
    bool isUnfinished() const;

    // All of these throw Damage for bytes that are not as they were written.
    std::vector<ThreadInfo> threads(StreamId stream) const;
    const Stacks& stacks() const;  // loaded on first use
    // The same under the same ids, as people are to see them. Choose before the reader is shared.
    const Stacks& shownStacks() const;
    void show(InterpreterFrames frames);
    // The stream's segments in order, as far as they follow one another without a hole.
    const std::vector<SegmentInfo>& segments(StreamId stream) const;
    // The position in segments() of the one that holds `event`; segments().size() if none does.
    size_t findSegment(StreamId stream, EventNumber event) const;
    void readSegment(StreamId stream, const SegmentInfo& info, Segment& into) const;
    std::vector<Note> readNotes(StreamId stream, const SegmentInfo& info) const;
    // What is stored for Beginning::Baseline. formats/store/baseline.h serves every kind of beginning.
    std::vector<BaselineBlock> storedBaseline(StreamId stream) const;
    // The same, a part at a time.
    uint64_t baselineBlocks(StreamId stream) const;
    uint64_t baselineParts(StreamId stream) const;
    void readBaselinePart(StreamId stream, uint64_t part, std::vector<BaselineBlock>& into) const;
    // In order of time, and within the stream's events. A damaged one is listed too, and fails when it is
    // read.
    std::vector<PageSampleInfo> pageSamples(StreamId stream) const;
    bool isIntact(StreamId stream, const PageSampleInfo& info) const;
    PageSample readPageSample(StreamId stream, const PageSampleInfo& info) const;
    // What a rolling window remembers from before the stream's first event; see formats/history.h.
    std::vector<HistoryPoint> history(StreamId stream) const;
    // The times at which the process was scanned for pointers, in order; see formats/pointer_scan.h.
    std::vector<Nanoseconds> pointerScans(StreamId stream) const;
    PointerScan readPointerScan(StreamId stream, Nanoseconds time) const;

    // What SQLite finds wrong with the file's own structure; empty if nothing.
    std::vector<std::string> checkStructure() const;

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace heapscape
