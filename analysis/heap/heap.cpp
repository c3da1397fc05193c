#include "analysis/heap/heap.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/heap/census_builder.h"
#include "analysis/heap/sampling.h"
#include "analysis/heap/warnings.h"
#include "analysis/index/indexer.h"
#include "analysis/state/batch_pipeline.h"
#include "analysis/state/batch_reader.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {

struct Heap::State {
    State(std::shared_ptr<const TraceReader> traceReader, StreamId id, IndexedStream indexed)
        : reader(std::move(traceReader)),
          stream(reader->stream(id)),
          layout(reader->properties(), stream),
          index(std::move(indexed.index)),
          whyNotCached(std::move(indexed.whyNotKept)),
          digest(std::move(indexed.digest)),
          atEnd(std::move(indexed.atEnd)) {
        readNames();
    }

    void readNames() {
        try {
            for (ThreadInfo& thread : reader->threads(stream.id)) threads[thread.id] = std::move(thread);
            stacks = &reader->shownStacks();
        } catch (const Damage&) {
            digest.damage.emplace_back("Names of threads or functions are damaged, and were left out.");
        }
    }

    const Checkpoint& checkpointBefore(Instant instant) const {
        const auto reached = [&](const Checkpoint& checkpoint) { return checkpoint.at <= instant; };
        return *std::prev(
            std::partition_point(digest.checkpoints.begin() + 1, digest.checkpoints.end(), reached));
    }

    HeapModel restore(const Checkpoint& checkpoint) const {
        HeapModel model{HeapState(releasesOf(reader->properties(), stream)),
                        {},
                        HeapRanges(layout, digest.summary.grouping)};
        loadCheckpoint(*index, checkpoint, model);
        return model;
    }

    HeapModel modelAt(Instant instant, const Progress& progress) const {
        const Checkpoint& checkpoint = checkpointBefore(instant);
        HeapModel model = restore(checkpoint);
        std::vector<BatchPipeline::Consumer> consumers = {
            {[&](const Batch& batch) { model.tally.apply(batch); }}};
        if (!digest.timeline.splits.empty())
            consumers.push_back({[&](const Batch& batch) { model.ranges.apply(batch); }});
        BatchPipeline(*reader, stream.id, {checkpoint.nextSegment, {&instant, 1}, true}, model.state,
                      consumers)
            .advanceTo(SIZE_MAX, [&](EventNumber reached) {
                progress.update("Reading", reached - checkpoint.at.event,
                                instant.event - checkpoint.at.event);
            });
        requireReached(model.tally.summary().end.event, instant.event);
        return model;
    }

    // The stream was read that far when it was indexed, but a rolling window may have moved on since.
    void requireReached(EventNumber reached, EventNumber wanted) const {
        if (reached < wanted)
            throw Error(reader->path(), "the trace has changed since it was opened", "open it again");
    }

    std::optional<Residency> residencyNear(Instant instant) const {
        const SplitPoint* point = digest.timeline.splitNearest(instant);
        if (point == nullptr) return std::nullopt;
        return Residency{*point, reader->readPageSample(stream.id, point->sample)};
    }

    const std::shared_ptr<const TraceReader> reader;
    const StreamInfo& stream;
    const HeapLayout layout;
    const std::shared_ptr<const IndexFile> index;
    std::optional<std::string> whyNotCached;
    Digest digest;
    std::map<ThreadId, ThreadInfo> threads;
    const Stacks blankStacks;
    const Stacks* stacks = &blankStacks;

    std::mutex mutex;                // guards what follows
    std::optional<HeapModel> atEnd;  // left by the indexing pass, for the first census
    std::shared_ptr<const Census> latest;
    std::map<Instant, std::weak_ptr<const Census>> held;
};

Heap::Heap(std::shared_ptr<const TraceReader> reader, StreamId stream, const Progress& progress,
           const Previewer& previewer) {
    const auto show = [&](IndexedStream indexed) {
        previewer.show(Heap(std::make_unique<State>(reader, stream, std::move(indexed))));
    };
    IndexedStream indexed = indexStream(*reader, reader->stream(stream), progress, {previewer.wanted, show});
    state_ = std::make_unique<State>(std::move(reader), stream, std::move(indexed));
}

Heap::Heap(std::unique_ptr<State> state) : state_(std::move(state)) {}
Heap::Heap(Heap&&) noexcept = default;
Heap::~Heap() = default;

const TraceReader& Heap::reader() const {
    return *state_->reader;
}

const StreamInfo& Heap::stream() const {
    return state_->stream;
}

const Stacks& Heap::stacks() const {
    return *state_->stacks;
}

const IndexFile& Heap::index() const {
    return *state_->index;
}

const Summary& Heap::summary() const {
    return state_->digest.summary;
}

const Timeline& Heap::timeline() const {
    return state_->digest.timeline;
}

const Clock& Heap::clock() const {
    return state_->digest.clock;
}

const std::vector<StackProfile>& Heap::stackProfiles() const {
    return state_->digest.stackProfiles;
}

const std::vector<TileClaim>& Heap::tileClaims() const {
    return state_->digest.tileClaims;
}

const map::ZoomSummary& Heap::zoom() const {
    return state_->digest.zoom;
}

const std::map<ThreadId, ThreadInfo>& Heap::threads() const {
    return state_->threads;
}

const Checkpoint& Heap::checkpointBefore(EventNumber event) const {
    return state_->checkpointBefore({event, kEndOfStream.time});
}

const Checkpoint& Heap::checkpointAfter(EventNumber event) const {
    const std::vector<Checkpoint>& all = state_->digest.checkpoints;
    return *std::partition_point(all.begin(), all.end() - 1,
                                 [&](const Checkpoint& checkpoint) { return checkpoint.at.event < event; });
}

bool Heap::complete() const {
    return !stream().cutOff() && !stream().lostAny() && !isDamaged() && !isPreview();
}

bool Heap::isInspection() const {
    return property::isInspection(stream());
}

bool Heap::knowsParts() const {
    return !stream().properties.contains(property::kWhyNoBlocks);
}

bool Heap::knowsBlocks() const {
    return knowsParts() && (complete() || summary().events() != 0 || summary().peakLive != Bytes{});
}

bool Heap::isPreview() const {
    return state_->digest.isPreview;
}

bool Heap::isDamaged() const {
    return !state_->digest.damage.empty();
}

bool Heap::knowsMaps() const {
    return stream().properties.contains(property::kMaps);
}

bool Heap::seesSystemCalls() const {
    return property::text(stream().properties, property::kMaps) == "seen";
}

bool Heap::knowsCallsOf(GroupId group) const {
    const auto hasCalls = [](const GroupSeries& series) {
        if (series.id == GroupId::None || series.points.empty()) return false;
        return series.points.back().totals.maps + series.points.back().totals.purges != 0;
    };
    return group == GroupId::None || !seesSystemCalls() || std::ranges::any_of(timeline().groups, hasCalls);
}

std::vector<std::string> Heap::warnings() const {
    std::vector<std::string> sentences = state_->digest.damage;
    for (std::string& sentence : warningsAbout(reader(), stream(), summary()))
        sentences.push_back(std::move(sentence));
    if (const auto sentence = aboutSampleSize(summary(), timeline())) sentences.push_back(*sentence);
    if (state_->whyNotCached) sentences.push_back(*state_->whyNotCached);
    for (std::string& sentence : sentences) sentence = printable(sentence);
    return sentences;
}

std::string Heap::groupName(GroupId group) const {
    const bool byArena = summary().grouping == Grouping::ByArena;
    if (group == GroupId::None) return byArena ? "no arena" : "no thread";
    if (byArena) return fmt::format("arena {}", raw(group));
    const auto found = threads().find(ThreadId{raw(group)});
    if (found == threads().end()) return fmt::format("thread #{}", raw(group));
    return threadName(found->second);
}

void Heap::visitNotes(Instant until, const std::function<bool(const Note&)>& visit) const {
    until = std::min(until, summary().end);
    try {
        for (const SegmentInfo& segment : reader().segments(stream().id)) {
            if (segment.first > until.event) return;
            for (const Note& note : reader().readNotes(stream().id, segment)) {
                if (Instant{note.event, note.time} > until || !visit(note)) return;
            }
        }
    } catch (const Damage&) {
        // The stream ends at its first damage, of which warnings() tells.
        if (!isDamaged()) throw;
    }
}

std::shared_ptr<const Census> Heap::census(Instant at, const Progress& progress) const {
    at = std::clamp(at, summary().begin, summary().end);
    std::unique_lock lock(state_->mutex);
    state_->latest = state_->held[at].lock();
    if (state_->latest) return state_->latest;
    std::erase_if(state_->held, [](const auto& entry) { return entry.second.expired(); });
    std::optional<HeapModel> model = std::exchange(state_->atEnd, std::nullopt);
    lock.unlock();

    if (!model || at != summary().end) {
        model.reset();
        model = state_->modelAt(at, progress);
    }
    auto census = std::make_shared<const Census>(
        buildCensus(std::move(*model), at, state_->layout, state_->residencyNear(at)));
    lock.lock();
    state_->held[at] = census;
    return state_->latest = std::move(census);
}

std::vector<LiveBlock> Heap::replay(EventNumber begin, EventNumber end, const Progress& progress,
                                    const std::function<void(const Batch&)>& onBatch,
                                    const std::function<void(std::span<const LiveBlock>)>& onBegin) const {
    Replay replay(*this, begin, progress);
    if (onBegin) onBegin(replay.live().sorted());
    while (const Batch* batch = replay.next(end)) onBatch(*batch);
    return std::move(replay.live()).release();
}

struct Heap::Replay::Position {
    const State& heap;
    const Progress& progress;
    BatchReader batches;
    HeapState state;
    EventNumber start;
    EventNumber reached;
};

Heap::Replay::Replay(const Heap& heap, EventNumber begin, const Progress& progress) {
    const State& state = *heap.state_;
    // The notes at `begin` come before its event, so they are shown with it.
    const Instant start{std::clamp(begin, heap.summary().begin.event, heap.summary().end.event), {}};
    const Checkpoint& checkpoint = state.checkpointBefore(start);
    position_.reset(new Position{state,
                                 progress,
                                 {*state.reader, state.stream.id, checkpoint.nextSegment},
                                 state.restore(checkpoint).state,
                                 checkpoint.at.event,
                                 checkpoint.at.event});
    while (advance(start) != nullptr) continue;
}

Heap::Replay::~Replay() = default;

const Batch* Heap::Replay::next(EventNumber end) {
    return advance({std::min(end, position_->heap.digest.summary.end.event), kEndOfStream.time});
}

LiveSet& Heap::Replay::live() {
    return position_->state.live();
}

const Batch* Heap::Replay::advance(Instant limit) {
    Position& at = *position_;
    const Batch* batch = at.batches.next(at.state, limit);
    if (batch == nullptr) {
        at.heap.requireReached(at.reached, limit.event);
    } else {
        at.reached = batch->end();
        at.progress.update("Reading", at.reached - at.start, limit.event - at.start);
    }
    return batch;
}

std::string describeGroup(const Heap& heap, GroupId group) {
    if (group != GroupId::None || heap.summary().grouping != Grouping::ByArena) return heap.groupName(group);
    const bool isGlibc =
        HeapLayout(heap.reader().properties(), heap.stream()).allocator() == AllocatorKind::Glibc;
    return isGlibc ? "large blocks, mapped apart" : "arena not known";
}

}  // namespace heapscape::analysis
