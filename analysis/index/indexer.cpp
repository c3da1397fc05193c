#include "analysis/index/indexer.h"

#include <fmt/format.h>

#include "analysis/index/timeline_builder.h"
#include "analysis/parallel.h"
#include "analysis/state/step_reader.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kLivePoints = 1024;
// A checkpoint takes about 8 bytes a block, so this spacing keeps them to about 2 bytes an event.
constexpr uint64_t kEventsPerCheckpointedBlock = 4;
constexpr uint64_t kLeastCheckpointEvents = 1'000'000;

// Runs `read`, and turns damage into a sentence and a blank result.
template <typename Read>
auto despiteDamage(std::vector<std::string>& damage, const char* consequence, Read read) -> decltype(read()) {
    try {
        return read();
    } catch (const Damage&) {
        if (damage.empty() || damage.back() != consequence) damage.emplace_back(consequence);
        return {};
    }
}

Nanoseconds pointPeriodOf(const StreamInfo& stream) {
    constexpr uint64_t kTimedPoints = 256;
    if (stream.endTime <= stream.startTime) return Nanoseconds{INT64_MAX};
    return std::max(milliseconds(100), Nanoseconds{raw(stream.endTime - stream.startTime) / kTimedPoints});
}

Grouping groupingOf(const TraceReader& reader, const StreamInfo& stream) {
    if (property::text(stream.properties, property::kArenas)) return Grouping::ByArena;
    // Streams from other sources may name arenas without saying so.
    HeapState state(Releases::AllRecorded);
    StepReader steps(reader, stream.id);
    constexpr uint64_t kEventsToTry = 1000;
    while (const HeapStep* step = steps.next(state, {stream.firstEvent + kEventsToTry, {}})) {
        for (const uint32_t at : step->allocations) {
            if (step->events[at].arena != ArenaId::None) return Grouping::ByArena;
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
        for (const BlockInfo& block : reader.blocks((*fork)->parent)) {
            if (block.first > (*fork)->fork.begin) break;
            for (const Note& note : reader.readNotes((*fork)->parent, block)) {
                if (note.event <= (*fork)->fork.begin) ranges.apply(note);
            }
        }
    }
}

class Indexer {
public:
    Indexer(const TraceReader& reader, const StreamInfo& stream, IndexFile& index,
            const std::vector<IndexPart*>& parts, const Progress& progress)
        : reader_(reader),
          stream_(stream),
          index_(index),
          parts_(parts),
          progress_(progress),
          layout_(reader.properties(), stream),
          grouping_(groupingOf(reader, stream)),
          model_{HeapState(releasesOf(reader.properties(), stream)), {}, HeapRanges(layout_, grouping_)},
          ledger_(layout_, grouping_),
          steps_(reader, stream.id),
          sampler_{stream.events() / kLivePoints + 1, pointPeriodOf(stream),
                   [this](const LivePoint& point) { timeline_.addPoint(point, model_.tally.groups()); }},
          timeline_(Bytes{property::number(stream.properties, property::kProbeBytes).value_or(0)}) {}

    IndexedStream run() && {
        const auto samples = despiteDamage(digest_.damage, kSamplesLost, [&] {
            return samplesToSplit(reader_.pageSamples(stream_.id), stream_, layout_.pageSize());
        });
        hasSamples_ = !samples.empty();
        begin();
        for (const PageSampleInfo& sample : samples) split(sample);
        advanceTo(kEndOfStream);
        finish();
        return {std::move(digest_), std::move(model_)};
    }

private:
    static constexpr const char* kSamplesLost = "Page samples are damaged, and were left out.";

    void begin() {
        model_.state.live() =
            despiteDamage(digest_.damage,
                          "The blocks that were live at the beginning are damaged, and were left out.", [&] {
                              if (hasSamples_) inheritMappings(reader_, stream_, model_.ranges);
                              return baselineOf(reader_, stream_.id);
                          });
        const std::vector<LiveBlock>& baseline = model_.state.live().sorted();
        const Instant start{stream_.firstEvent,
                            stream_.endTime == Nanoseconds{} ? Nanoseconds{} : stream_.startTime};
        model_.tally = Tally(grouping_, stream_, start, baseline);
        profiler_.emplace(stream_, baseline, hasSamples_);
        if (hasSamples_) {
            model_.ranges.addBaseline(baseline);
            for (const LiveBlock& block : baseline) ledger_.add(block);
        }
        digest_.clock.add(sampled_ = start);
        sampler_.receive(model_.tally.takePoint());
        digest_.checkpoints.push_back(saveCheckpoint(index_, model_, 0));
        for (IndexPart* part : parts_) part->begin(stream_, baseline, index_);
    }

    void advanceTo(Instant limit) {
        while (const HeapStep* step = steps_.next(model_.state, limit)) {
            progress_.update("Indexing", step->first - stream_.firstEvent, stream_.events());
            for (const Note& note : step->notes) {
                digest_.clock.add({note.event, note.time});
                timeline_.addNote(note);
            }
            share(*step);
            checkpointIfDue();
        }
    }

    // Each task has its own state, and only reads the step.
    void share(const HeapStep& step) {
        constexpr size_t kOwnTasks = 4;
        constexpr size_t kWorthThreads = 10'000;
        const auto task = [&](size_t number) {
            if (number < parts_.size()) return parts_[number]->step(step);
            number -= parts_.size();
            if (number == 0) model_.tally.apply(step, &sampler_);
            if (number == 1 && hasSamples_) ledger_.apply(step);
            if (number == 2 && hasSamples_) model_.ranges.apply(step);
            if (number == 3) profiler_->apply(step);
        };
        if (step.events.size() >= kWorthThreads) return inParallel(parts_.size() + kOwnTasks, task);
        for (size_t number = 0; number < parts_.size() + kOwnTasks; ++number) task(number);
    }

    void checkpointIfDue() {
        const uint64_t held = model_.state.live().size() + model_.tally.groups().size() * 16;
        const uint64_t spacing = std::max(kLeastCheckpointEvents, kEventsPerCheckpointedBlock * held);
        const auto nextBlock = steps_.nextBlock();
        if (nextBlock && model_.tally.summary().end.event - digest_.checkpoints.back().at.event >= spacing) {
            digest_.checkpoints.push_back(saveCheckpoint(index_, model_, *nextBlock));
        }
    }

    // The process ran on while its pages were walked. Pages that joined the heap meanwhile look foreign at
    // the walk's beginning, and pages that left it do at its end, so the end with fewer of those is taken.
    void split(const PageSampleInfo& info) {
        const std::optional<PageSample> sample = despiteDamage(digest_.damage, kSamplesLost, [&] {
            return std::optional(reader_.readPageSample(stream_.id, info));
        });
        if (!sample) return;
        std::optional<SplitPoint> best;
        PageAccount bestAccount;
        for (const EventNumber event : {info.event, info.endEvent}) {
            const Instant at{std::max(std::min(event, stream_.endEvent), sampled_.event),
                             std::max(info.time, sampled_.time)};
            if (best && best->at == at) break;
            advanceTo(sampled_ = at);
            if (model_.tally.summary().end.event < at.event) break;
            progress_.update("Indexing", at.event - stream_.firstEvent, stream_.events() + 1);
            PageAccount account = ledger_.account(model_.ranges, *sample);
            const ResidentSplit parts = splitOf(account, info.anonymous, model_.tally.metadata());
            if (best && best->split.outsideMalloc <= parts.outsideMalloc) break;
            best = {at, info, parts, model_.tally.live()};
            bestAccount = std::move(account);
        }
        if (!best) return;
        timeline_.addSplit(*best, bestAccount);
    }

    void finish() {
        Summary& summary = digest_.summary = model_.tally.summary();
        sampler_.receive(model_.tally.takePoint());
        summary.peakResident = timeline_.peakResident();
        digest_.timeline = std::move(timeline_).finish();
        digest_.stackProfiles = profiler_->takeProfiles();
        digest_.tileClaims = profiler_->takeClaims();
        if (const auto damage = steps_.damage()) {
            digest_.damage.push_back(fmt::format("The events from {} on cannot be read ({}).",
                                                 formatCount(raw(summary.end.event)), *damage));
        } else if (summary.end.event < stream_.endEvent) {
            digest_.damage.push_back(
                fmt::format("The events from {} on are missing from the file.", raw(summary.end.event)));
        } else {
            summary.end.time = std::max(summary.end.time, stream_.endTime);
        }
        if (!digest_.timeline.splits.empty())
            summary.end.time = std::max(summary.end.time, digest_.timeline.splits.back().at.time);
        for (IndexPart* part : parts_) part->finish();
        progress_.update("Indexing", 1, 1);
    }

    const TraceReader& reader_;
    const StreamInfo& stream_;
    IndexFile& index_;
    const std::vector<IndexPart*>& parts_;
    const Progress& progress_;
    HeapLayout layout_;
    Grouping grouping_;
    HeapModel model_;
    PageLedger ledger_;
    StepReader steps_;
    Tally::Sampler sampler_;
    std::optional<StackProfiler> profiler_;
    TimelineBuilder timeline_;
    Digest digest_;
    bool hasSamples_ = false;
    Instant sampled_;  // how far the page samples have taken the pass
};

}  // namespace

IndexedStream indexStream(const TraceReader& reader, const StreamInfo& stream, IndexFile& index,
                          const std::vector<IndexPart*>& parts, const Progress& progress) {
    return Indexer(reader, stream, index, parts, progress).run();
}

}  // namespace heapscape::analysis
