// One stream of a trace, indexed: the object that reports, pictures and exports ask their questions of.
//
// Making it takes one pass over those events that the index in the cache lacks. Any instant then costs
// a checkpoint and a short replay. A damaged block ends the stream early, with a warning.
// Every method may be called from any thread, and those that take a Progress can throw Cancelled.
#pragma once

#include <functional>

#include "analysis/base/progress.h"
#include "analysis/heap/census.h"
#include "analysis/index/timeline.h"
#include "analysis/state/heap_state.h"
#include "formats/store/trace_reader.h"

namespace heapscape::map {
struct ZoomSummary;
}  // namespace heapscape::map

namespace heapscape::analysis {

class Heap;
class IndexFile;
struct Checkpoint;
struct StackProfile;
struct TileClaim;

// For a caller who would show something while a long stream is being indexed. Both are called on its thread.
struct Previewer {
    std::function<bool()> wanted{};    // asked at each checkpoint
    std::function<void(Heap)> show{};  // gets the stream as far as that
};

class Heap {
public:
    Heap(std::shared_ptr<const TraceReader> reader, StreamId stream, const Progress& progress,
         const Previewer& previewer = {});
    Heap(Heap&&) noexcept;
    ~Heap();

    const TraceReader& reader() const;
    const StreamInfo& stream() const;
    const Stacks& stacks() const;  // blank, with a warning, if they are damaged
    const IndexFile& index() const;
    const Summary& summary() const;
    const Timeline& timeline() const;
    const Clock& clock() const;
    const std::vector<StackProfile>& stackProfiles() const;
    const std::vector<TileClaim>& tileClaims() const;
    const map::ZoomSummary& zoom() const;
    const std::map<ThreadId, ThreadInfo>& threads() const;

    bool hasClock() const { return summary().end.time != Nanoseconds{}; }
    // False if the stream was cut off, has gaps, or is damaged.
    bool complete() const;
    bool isDamaged() const;
    // It ends where the indexing pass then was; see Previewer.
    bool isPreview() const;
    // Those from the first damaged block on.
    uint64_t unreadableEvents() const { return stream().endEvent - summary().end.event; }
    // Its events are the differences between inspections, so it tells nothing of calls, ages or peaks.
    bool isInspection() const;
    // False if 0 would be a guess: a stream that is not complete has no event or block at all, or an
    // inspection found only mappings.
    bool knowsBlocks() const;
    // False for that inspection alone: of its resident split, only the total means anything.
    bool knowsParts() const;
    // Maps and unmaps may be inferred. Purges are known only where the allocator's own calls were seen.
    bool knowsMaps() const;
    bool seesSystemCalls() const;
    // False for an arena if the allocator's calls of the kernel were seen, but not for which arena they were.
    bool knowsCallsOf(GroupId group) const;
    // What whoever reads figures from this stream must be told, a sentence each.
    std::vector<std::string> warnings() const;
    // "arena 3", "no arena", "thread 4211 (worker)". Safe for a terminal.
    std::string groupName(GroupId group) const;

    // Shows `visit` the notes up to an instant, until it returns false. It reads no event, so it is quick.
    void visitNotes(Instant until, const std::function<bool(const Note&)>& visit) const;

    // "start", "end", "peak", an event number, a time such as "12.5s", or "mark:NAME". Throws Error.
    Instant resolve(std::string_view text) const;
    // Both keep within the stream.
    Instant atEvent(EventNumber event) const;
    Instant atTime(Nanoseconds time) const;
    // Of resident memory where that was sampled, else of live bytes.
    Instant peak() const;

    // Asking again for the latest one, or for one that is still held, is free.
    std::shared_ptr<const Census> census(Instant at, const Progress& progress) const;

    // The last one that lies at or before this event.
    const Checkpoint& checkpointBefore(EventNumber event) const;
    // The first one at or after it. There is one at the last event.
    const Checkpoint& checkpointAfter(EventNumber event) const;

    // Shows `onBatch` the events from `begin` up to `end`, and returns the blocks then live, in address
    // order. `onBegin`, if given, first sees those that are live at `begin`.
    std::vector<LiveBlock> replay(EventNumber begin, EventNumber end, const Progress& progress,
                                  const std::function<void(const Batch&)>& onBatch,
                                  const std::function<void(std::span<const LiveBlock>)>& onBegin = {}) const;

    // The same, for a caller who asks for each batch in turn.
    class Replay {
    public:
        Replay(const Heap& heap, EventNumber begin, const Progress& progress);
        ~Replay();

        // Valid until the next call; null once `end` is reached.
        const Batch* next(EventNumber end);
        LiveSet& live();

    private:
        struct Position;
        const Batch* advance(Instant limit);
        std::unique_ptr<Position> position_;
    };

private:
    struct State;
    explicit Heap(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

// As Heap::groupName(), but it says what the blocks of no arena are.
std::string describeGroup(const Heap& heap, GroupId group);
// "12.5 s (event 1,200)", or "event 1,200" without a clock, or "inspection 3 (20 min)".
std::string describeInstant(const Heap& heap, Instant instant);

}  // namespace heapscape::analysis
