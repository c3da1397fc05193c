#include "analysis/index/indexer.h"

#include <fmt/format.h>

#include "analysis/base/parallel.h"
#include "analysis/index/cache.h"
#include "analysis/index/leavers.h"
#include "analysis/index/pages_part.h"
#include "analysis/index/premises.h"
#include "analysis/index/zoom_builder.h"
#include "analysis/state/batch_pipeline.h"
#include "analysis/state/batch_reader.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// A checkpoint takes about 4 bytes a block, so this spacing keeps them to about half a byte an event.
constexpr uint64_t kEventsPerCheckpointedBlock = 8;
constexpr uint64_t kLeastCheckpointEvents = 1'000'000;

// The head of a finished stream's entry has the digest. That of a growing one has the others.
constexpr const char* kDigestSection = "digest";
constexpr const char* kBookmarkSection = "bookmark";
constexpr const char* kPassSection = "pass";

// Where a pass stopped, and what it had taken for granted.
struct Bookmark {
    Checkpoint checkpoint;
    uint64_t premises = 0;
};

// Reading a stream's beginning means reading its ancestors, if it is a forked child.
uint64_t eventsToRead(const TraceReader& reader, const StreamInfo& stream) {
    const StreamInfo* parent = forkedFrom(reader, stream);
    return stream.events() + (parent != nullptr ? parent->events() : 0);
}

Grouping groupingOf(const TraceReader& reader, const StreamInfo& stream) {
    if (property::text(stream.properties, property::kArenas)) return Grouping::ByArena;
    // Streams from other sources may name arenas without saying so.
    HeapState state(Releases::AllRecorded);
    BatchReader batches(reader, stream.id);
    constexpr uint64_t kEventsToTry = 1000;
    while (const Batch* batch = batches.next(state, {stream.firstEvent + kEventsToTry, {}})) {
        for (const uint32_t at : batch->allocations) {
            if (batch->events[at].arena != ArenaId::None) return Grouping::ByArena;
        }
    }
    return Grouping::ByThread;
}

// A forked child has the mappings that its ancestors had made. Their notes can be read without their events.
void inheritMappings(const TraceReader& reader, const StreamInfo& stream, HeapRanges& ranges) {
    std::vector<const StreamInfo*> forks;
    for (const StreamInfo* child = &stream; const StreamInfo* parent = forkedFrom(reader, *child);
         child = parent)
        forks.push_back(child);
    for (auto fork = forks.rbegin(); fork != forks.rend(); ++fork) {
        for (const SegmentInfo& segment : reader.segments((*fork)->parent)) {
            if (segment.first > (*fork)->fork.begin) break;
            for (const Note& note : reader.readNotes((*fork)->parent, segment)) {
                if (note.event <= (*fork)->fork.begin) ranges.apply(note);
            }
        }
    }
}

// Between two inspections, the heap is one that never was.
void keepOnlyInspections(Digest& digest) {
    const std::vector<SplitPoint>& splits = digest.timeline.splits;
    if (splits.empty()) return;
    const SplitPoint& peak = *std::ranges::max_element(splits, {}, &SplitPoint::live);
    digest.summary.peakLive = peak.live;
    digest.summary.peakLiveAt = peak.at;
}

// Everything that a pass carries from one segment to the next.
class Pass {
public:
    Pass(const TraceReader& reader, const StreamInfo& stream, const SamplePlan& plan, Grouping grouping,
         std::shared_ptr<IndexFile> index)
        : reader_(reader),
          stream_(stream),
          plan_(plan),
          index_(std::move(index)),
          layout_(reader.properties(), stream),
          model_{HeapState(releasesOf(reader.properties(), stream)), {}, HeapRanges(layout_, grouping)},
          totals_(stream, grouping, model_.tally, plan.cuts().size()),
          pages_(reader, stream.id, plan, totals_, PageLedger(layout_, grouping), model_.ranges),
          stacks_(stream, !plan.cuts().empty()),
          zoom_(stream, *index_) {}

    void begin() {
        try {
            if (!plan_.cuts().empty()) inheritMappings(reader_, stream_, model_.ranges);
            model_.state.live() = baselineOf(reader_, stream_.id);
        } catch (const Damage&) {
            lostBaseline_ = true;
        }
        const std::span<const LiveBlock> blocks = model_.state.live().sorted();
        inParallel(
            parts_.size(), [&](size_t part) { parts_.at(part)->begin(blocks); }, threadsFor(blocks.size()));
        start(0);
        checkpoint();
    }

    // Throws Error if the head is damaged.
    void resume(const IndexFile& head, const Checkpoint& at) {
        loadCheckpoint(head, at, model_);
        ArchiveReader archive(head.get(kPassSection));
        archive(checkpoints_, checkpointDue_);
        for (IndexPart* part : parts_) part->resume(archive);
        start(at.nextSegment);
    }

    Checkpoint save(IndexFile& head) const {
        ArchiveWriter archive;
        archive(checkpoints_, checkpointDue_);
        for (const IndexPart* part : parts_) part->save(archive);
        head.put(kPassSection, archive.bytes());
        return saveCheckpoint(head, model_, nextSegment());
    }

    // Applies the segments below position `end`, as far as they can be read.
    void advanceTo(size_t end, const Progress& progress, const Previews& previews) {
        const std::vector<SegmentInfo>& segments = reader_.segments(stream_.id);
        const auto report = [&](EventNumber reached) {
            progress.update("Indexing", reached - stream_.firstEvent, stream_.events() + 1);
        };
        report(reached());
        while (nextSegment() < end && !batches_->damage()) {
            const auto due = std::ranges::lower_bound(segments, checkpointDue_, {}, &SegmentInfo::end);
            batches_->advanceTo(std::min(end, static_cast<size_t>(due - segments.begin()) + 1), report);
            if (reached() < checkpointDue_) continue;
            checkpoint();
            if (nextSegment() < segments.size() && previews.wanted && previews.wanted())
                previews.show({index_, digest(true), {}, {}});
        }
    }

    IndexedStream finish() && {
        const std::vector<Instant>& cuts = plan_.cuts();
        for (size_t cut = batches_->nextCut(); cut < cuts.size() && cuts[cut].event <= reached(); ++cut) {
            for (IndexPart* part : parts_) part->reach(cut);
        }
        if (reached() != checkpoints_.back().at.event) checkpoint();
        Digest whole = digest(false);
        batches_.reset();
        return {index_, std::move(whole), std::move(model_), {}};
    }

    size_t nextSegment() const { return batches_->nextSegment(); }
    size_t liveBlocks() const { return model_.state.live().size(); }
    bool metDamage() const { return lostBaseline_ || batches_->damage(); }
    IndexFile& index() { return *index_; }

private:
    EventNumber reached() const { return model_.tally.summary().end.event; }

    void start(size_t segment) {
        std::vector<BatchPipeline::Consumer> consumers;
        for (IndexPart* part : parts_)
            consumers.push_back(
                {std::bind_front(&IndexPart::apply, part), std::bind_front(&IndexPart::reach, part)});
        consumers[1].after = 0;  // the pages follow the totals
        consumers.push_back(
            {.apply = [this](const Batch& batch) { storeLeavers(*index_, batch); }, .inOrder = false});
        batches_.emplace(reader_, stream_.id, BatchPipeline::Route{segment, plan_.cuts()}, model_.state,
                         std::move(consumers));
    }

    void checkpoint() {
        for (IndexPart* part : parts_) part->flush();
        checkpoints_.push_back(saveCheckpoint(*index_, model_, nextSegment()));
        const uint64_t held = liveBlocks() + model_.tally.groups().size() * 16;
        checkpointDue_ = reached() + std::max(kLeastCheckpointEvents, kEventsPerCheckpointedBlock * held);
    }

    Digest digest(bool isPreview) const {
        Digest digest;
        digest.isPreview = isPreview;
        digest.checkpoints = checkpoints_;
        for (const IndexPart* part : parts_) part->describe(digest);
        if (lostBaseline_)
            digest.damage.emplace_back(
                "The blocks that were live at the beginning are damaged, and were left out.");
        Instant& end = digest.summary.end;
        if (!digest.timeline.splits.empty())
            end.time = std::max(end.time, digest.timeline.splits.back().at.time);
        if (isPreview) return digest;
        if (property::isInspection(stream_)) keepOnlyInspections(digest);
        if (end.event == stream_.endEvent && !batches_->damage()) {
            end.time = std::max(end.time, stream_.endTime);
        } else {
            digest.damage.push_back(
                fmt::format("The events from {} on cannot be read ({}).", formatCount(raw(end.event)),
                            batches_->damage().value_or("the file is damaged, and lacks them")));
        }
        return digest;
    }

    const TraceReader& reader_;
    const StreamInfo& stream_;
    const SamplePlan& plan_;
    const std::shared_ptr<IndexFile> index_;
    const HeapLayout layout_;
    HeapModel model_;
    TotalsPart totals_;
    PagesPart pages_;
    StackProfiler stacks_;
    map::ZoomBuilder zoom_;
    const std::array<IndexPart*, 4> parts_{&totals_, &pages_, &stacks_, &zoom_};
    std::vector<Checkpoint> checkpoints_;
    EventNumber checkpointDue_;
    bool lostBaseline_ = false;
    std::optional<BatchPipeline> batches_;  // last, because its threads use all of the above
};

// Starts a pass from what the cache has, and leaves there what the next one can start from.
class Indexer {
public:
    Indexer(const TraceReader& reader, const StreamInfo& stream, const CacheEntry& entry)
        : reader_(reader),
          stream_(stream),
          entry_(entry),
          grouping_(groupingOf(reader, stream)),
          plan_(reader, stream, beginningOf(stream), HeapLayout(reader.properties(), stream).pageSize()) {}

    IndexedStream run(std::optional<CacheEntry::Kept> kept, const Progress& progress,
                      const Previews& previews) {
        std::unique_ptr<Pass> pass = kept && kept->ofGrowingTrace ? resume(*kept) : nullptr;
        kept.reset();
        const bool resumed = pass != nullptr;
        if (!pass) {
            pass = std::make_unique<Pass>(reader_, stream_, plan_, grouping_, entry_.create());
            pass->begin();
        }
        std::optional<std::string> whyNotKept;
        // Even at its beginning a bookmark is of use: a forked child has read its parent by then.
        if (entry_.isWorthKeeping() && entry_.traceIsGrowing()) {
            const size_t from = pass->nextSegment();
            pass->advanceTo(settledSegments(reader_, stream_, plan_), progress, previews);
            if (!pass->metDamage() && (!resumed || isWorthAnotherBookmark(*pass, from)))
                whyNotKept = keepBookmark(*pass);
            pass->index().file().withdraw();
        }
        pass->advanceTo(reader_.segments(stream_.id).size(), progress, previews);
        IndexedStream indexed = std::move(*pass).finish();
        indexed.whyNotKept =
            entry_.isWorthKeeping() && !entry_.traceIsGrowing() ? keepDigest(indexed) : whyNotKept;
        progress.update("Indexing", 1, 1);
        return indexed;
    }

private:
    uint64_t premisesAt(size_t segment) const {
        return premisesOf(reader_, stream_, grouping_, plan_, segment);
    }

    std::unique_ptr<Pass> resume(CacheEntry::Kept& kept) const try {
        Bookmark bookmark;
        ArchiveReader(kept.head->get(kBookmarkSection))(bookmark);
        const size_t segment = bookmark.checkpoint.nextSegment;
        if (segment > reader_.segments(stream_.id).size() || bookmark.premises != premisesAt(segment))
            return nullptr;
        auto pass = std::make_unique<Pass>(reader_, stream_, plan_, grouping_, std::move(kept.body));
        pass->resume(*kept.head, bookmark.checkpoint);
        return pass;
    } catch (const Error&) {
        return nullptr;
    }

    // Saving a live block takes about as long as reading an event again, and an idle process's segment has a
    // page sample to split.
    bool isWorthAnotherBookmark(const Pass& pass, size_t last) const {
        constexpr size_t kManySegments = 16;
        const auto since = std::span(reader_.segments(stream_.id)).subspan(last, pass.nextSegment() - last);
        return since.size() >= kManySegments ||
               (!since.empty() && since.back().end() - since.front().first >= pass.liveBlocks());
    }

    std::optional<std::string> keepBookmark(Pass& pass) const try {
        const auto head = entry_.create();
        ArchiveWriter archive;
        archive(Bookmark{pass.save(*head), premisesAt(pass.nextSegment())});
        head->put(kBookmarkSection, archive.bytes());
        return entry_.keep(*head, pass.index());
    } catch (const Damage&) {
        return std::nullopt;  // A rolling window has moved on, so nobody could go on from here.
    }

    std::optional<std::string> keepDigest(const IndexedStream& indexed) const {
        const auto head = entry_.create();
        ArchiveWriter archive;
        archive(indexed.digest);
        head->put(kDigestSection, archive.bytes());
        return entry_.keep(*head, *indexed.index);
    }

    const TraceReader& reader_;
    const StreamInfo& stream_;
    const CacheEntry& entry_;
    const Grouping grouping_;
    const SamplePlan plan_;
};

std::optional<Digest> digestIn(const IndexFile& head) try {
    Digest digest;
    ArchiveReader(head.get(kDigestSection))(digest);
    return digest;
} catch (const Error&) {
    return std::nullopt;
}

}  // namespace

IndexedStream indexStream(const TraceReader& reader, const StreamInfo& stream, const Progress& progress,
                          const Previews& previews) {
    const CacheEntry entry(reader, fmt::format("stream {}", raw(stream.id)), eventsToRead(reader, stream));
    std::optional<CacheEntry::Kept> kept = entry.open();
    if (kept && !kept->ofGrowingTrace) {
        if (std::optional<Digest> digest = digestIn(*kept->head))
            return {std::move(kept->body), std::move(*digest), {}, {}};
    }
    return Indexer(reader, stream, entry).run(std::move(kept), progress, previews);
}

}  // namespace heapscape::analysis
