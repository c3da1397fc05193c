#include "recorder/collector/recording_store.h"

#include <sched.h>

#include "formats/codec/segment_codec.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "recorder/system/host.h"

namespace heapscape::recorder {

RecordingStore::RecordingStore(const std::filesystem::path& path, Overwrite overwrite,
                               std::optional<Bytes> keep)
    : trace_(path, overwrite, TraceWriter::Mode::Live) {
    if (keep) trace_.limitLog(window_.emplace(*keep).log());
    // So that waking up to read debug information does not push the program off its processor.
    naming_.post([] {
        const sched_param none{};
        sched_setscheduler(0, SCHED_BATCH, &none);
    });
}

RecordingStore::~RecordingStore() {
    waitUntilIdle();
}

// The threads post to one another, but never round and round.
void RecordingStore::waitUntilIdle() {
    for (WorkQueue* queue : {&writing_, &moves_, &writing_, &naming_, &writing_}) queue->waitUntilIdle();
}

std::pair<ModuleId, std::shared_ptr<ModuleFile>> RecordingStore::addModule(
    const Module& module, const std::vector<std::string>& candidates) {
    const std::lock_guard guard(stacksMutex_);
    const ModuleId id = stacks_.module(module);
    std::shared_ptr<ModuleFile>& file = files_[id];
    for (const std::string& candidate : candidates) {
        if (!file) file = ModuleFile::open(candidate, module.buildId);
    }
    return {id, file};
}

StreamWriter::Sink RecordingStore::sink() {
    return [this](const StreamInfo& stream, PackedSegment segment) {
        writing_.post([this, stream, segment = std::move(segment)] { save(stream, segment); });
    };
}

// One thread merges as fast as about four encode, so eight serve two images at their limit.
size_t RecordingStore::mostEncoders() {
    return std::clamp<size_t>(allowedProcessors().size() - 1, 1, 8);
}

StreamWriter::Packer RecordingStore::packer() {
    return [this](const StreamInfo& stream, Segment& segment, Encoding encoding) {
        writing_.post(
            [this, stream, packed = encoders_.pack(segment, encoding)] { save(stream, packed.get()); });
    };
}

void RecordingStore::write(std::function<void(TraceWriter&)> job) {
    writing_.post([this, job = std::move(job)] { job(trace_); });
}

void RecordingStore::awaitBeginning(StreamId stream) {
    writing_.post([this, stream] { beginnings_[stream]; });
}

void RecordingStore::addBeginning(StreamId stream, StreamBeginning given) {
    writing_.post([this, stream, beginning = std::move(given)]() mutable {
        LateBeginning& late = beginnings_[stream];
        late.hasCome = true;
        if (!late.firstSegment || (window_ && !latest_.contains(stream))) return;
        late.hasBlocks = !beginning.blocks.empty();
        late.properties = std::move(beginning.properties);
        if (late.hasBlocks) {
            if (beginning.notes.size() > kMaxSegmentEvents) beginning.notes.resize(kMaxSegmentEvents);
            for (Note& note : beginning.notes) note.time = late.latest.startTime;
            trace_.replaceBaselineParts(stream, beginning.blocks);
            trace_.replaceNotes(stream, late.firstSegment->index,
                                packNotes(beginning.notes, *late.firstSegment));
        }
        save(late.latest, {});
        commit();
    });
}

void RecordingStore::amend(StreamInfo& stream, const PackedSegment& segment) {
    const auto found = beginnings_.find(stream.id);
    if (found == beginnings_.end()) return;
    LateBeginning& late = found->second;
    if (!late.firstSegment && !segment.events.empty()) late.firstSegment = segment.info;
    late.latest = stream;
    if (late.hasBlocks) stream.beginning = Beginning::Baseline;
    for (const auto& [key, value] : late.properties) {
        if (key != property::kWarnings && !value.empty()) stream.properties[key] = value;
    }
    for (const std::string& sentence : property::warnings(late.properties))
        property::addWarning(stream.properties, sentence);
}

void RecordingStore::save(StreamInfo stream, const PackedSegment& segment) {
    amend(stream, segment);
    if (window_) {
        latest_[stream.id] = stream;
        if (const auto start = starts_.find(stream.id); start != starts_.end()) {
            if (stream.beginning == Beginning::MidRun) {
                property::addWarning(stream.properties,
                                     "Recording began mid-run, so blocks from before then are unknown.");
            }
            stream.beginning = Beginning::Baseline;
            stream.firstEvent = start->second.firstEvent;
            stream.startTime = start->second.time;
            stream.allocations -= start->second.droppedAllocations;
        }
        // A child that attached just as its fork left the window.
        const auto parentStart = starts_.find(stream.parent);
        const bool parentGone = !latest_.contains(stream.parent);
        if (stream.beginning == Beginning::Forked &&
            (parentGone ||
             (parentStart != starts_.end() && parentStart->second.firstEvent > stream.fork.begin))) {
            stream.beginning = Beginning::MidRun;
        }
        if (parentGone) stream.parent = StreamId::None;
    }
    trace_.addSegment(stream, segment);
    if (std::exchange(hasStream_, true)) return;
    commit();
    announceFirstStream();
}

void RecordingStore::afterFirstStream(std::function<void()> then) {
    writing_.post([this, then = std::move(then)] {
        awaitingFirstStream_.push_back(then);
        if (hasStream_) announceFirstStream();
    });
}

void RecordingStore::announceFirstStream() {
    for (const auto& then : std::exchange(awaitingFirstStream_, {})) then();
}

void RecordingStore::commitSoon() {
    if (commitWaiting_.exchange(true)) return;
    writing_.post([this] {
        commitWaiting_ = false;
        commit();
        if (window_) moveWindow(window_->dueMove(trace_.bytesInUse()));
    });
}

void RecordingStore::commit() {
    NewStacks batch = withStacks([](StackInterner& stacks) { return stacks.takeNew(); });
    trace_.addStacks(batch);
    trace_.commit();
    if (!batch.frames.empty()) naming_.post([this, frames = std::move(batch.frames)] { name(frames); });
}

void RecordingStore::name(const std::vector<std::pair<FrameId, Frame>>& frames) {
    std::vector<std::pair<FrameId, std::vector<SourceLine>>> named;
    for (const auto& entry : frames) {
        const Frame& frame = entry.second;
        const auto file = withStacks([&](StackInterner&) { return files_[frame.module]; });
        if (!file) continue;
        Symbolizer& symbolizer =
            symbolizers_.try_emplace(frame.module, *file, std::vector<std::string>{}).first->second;
        if (auto lines = symbolizer.linesAt(frame.offset); !lines.empty())
            named.emplace_back(entry.first, std::move(lines));
    }
    write([named = std::move(named)](TraceWriter& trace) {
        for (const auto& [frame, lines] : named) trace.setSourceLines(frame, lines);
    });
}

void RecordingStore::moveWindow(std::optional<double> fraction) {
    // None comes for a process that ended before it could be patched.
    const auto isAwaited = [](const auto& entry) {
        const StreamInfo& stream = entry.second.latest;
        return !entry.second.hasCome && (stream.ending == Ending::Open || stream.events() != 0);
    };
    if (!fraction || moving_ || std::ranges::any_of(beginnings_, isAwaited)) return;
    moving_ = true;
    moves_.post([this, fraction = *fraction, path = trace_.path(), used = trace_.bytesInUse(),
                 history = window_->history()] {
        try {
            // A lock would keep the log growing, and only a move takes away what this reads.
            const auto move = std::make_shared<WindowMove>(
                planWindowMove(TraceReader(path, ReadLock::None), fraction, history));
            writing_.post([this, move, used] { apply(*move, used); });
        } catch (const Error&) {
            if (std::error_code ignored; exists(path, ignored)) throw;
            writing_.post([this] { moving_ = false; });  // The next commit finds out where it went.
        }
    });
}

void RecordingStore::apply(const WindowMove& move, Bytes usedWhenPlanned) {
    const Bytes recordedMeanwhile = std::max(trace_.bytesInUse(), usedWhenPlanned) - usedWhenPlanned;
    for (const StreamId stream : move.dropped) {
        trace_.dropStream(stream);
        latest_.erase(stream);
        starts_.erase(stream);
    }
    for (const StreamCut& cut : move.cuts) {
        trace_.dropBefore(cut.stream, cut.firstSegment, cut.start.firstEvent, cut.goneThreads);
        trace_.replaceBaselineParts(cut.stream, cut.baseline);
        trace_.changeHistory(cut.stream, cut.history);
        if (!cut.firstNotes.empty()) trace_.replaceNotes(cut.stream, cut.firstSegment, cut.firstNotes);
        WindowStart& start = starts_[cut.stream];
        start = {cut.start.firstEvent, cut.start.time,
                 start.droppedAllocations + cut.start.droppedAllocations};
    }
    for (const auto& entry : latest_) save(entry.second, {});
    window_->moved({recordedMeanwhile, trace_.bytesInUse(), trace_.bytesOfBaselines()});
    if (const auto warning = window_->warning()) trace_.setProperties({{property::kWindowWarning, *warning}});
    if (auto news = window_->takeNews()) addNews(std::move(*news));
    commit();
    trace_.shrinkTo(window_->highWater());
    moving_ = false;
}

void RecordingStore::addNews(std::string sentence) {
    const std::lock_guard guard(newsMutex_);
    news_ = std::move(sentence);
}

std::optional<std::string> RecordingStore::takeNews() {
    const std::lock_guard guard(newsMutex_);
    return std::exchange(news_, std::nullopt);
}

std::optional<std::string> RecordingStore::failure() {
    const auto failure = writing_.failure();
    return failure ? failure : moves_.failure();
}

std::filesystem::path RecordingStore::close(const std::function<void(TraceWriter&)>& lastly) {
    // Twice, since the last segments may come in during a move of the window, and call for another.
    for (int round = 0; round < 2; ++round) {
        writing_.post([this] {
            commit();
            if (window_) moveWindow(window_->lastMove(trace_.bytesInUse()));
        });
        waitUntilIdle();
    }
    if (const auto cause = failure()) throw Error(*cause);
    if (lastly) lastly(trace_);
    trace_.close();
    return trace_.path();
}

}  // namespace heapscape::recorder
