#include "recorder/replay/replay_writer.h"

#include "formats/allocator_settings.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "recorder/replay/site_pool.h"
#include "recorder/system/host.h"

namespace heapscape::replay {
namespace {

constexpr StreamId kStream{1};

StreamInfo describeReplay(const Script& script, const Conditions& conditions) {
    const StreamInfo& source = script.stream;
    StreamInfo stream{
        .id = kStream,
        .pid = source.pid,
        .command = source.command,
        .allocator = conditions.allocator.name,
        .stacks = source.stacks,
        .beginning = source.beginning == Beginning::Forked ? Beginning::Baseline : source.beginning,
        .firstEvent = source.firstEvent,
        .startTime = source.startTime};
    for (const char* key :
         {property::kExecutable, property::kSamplePeriod, property::kSampleBias, property::kWarnings}) {
        if (const auto value = property::text(source.properties, key)) stream.properties[key] = *value;
    }
    stream.properties[property::kAllocatorPath] = conditions.allocator.library;
    // A remedy that is found in the replay is meant for the program.
    const std::string prefix = stream.allocator == source.allocator ? prefixOf(source) : "";
    if (!prefix.empty()) stream.properties[property::kAllocatorPrefix] = prefix;
    for (const std::string& setting : conditions.settings)
        stream.properties[property::kAllocatorSettings] +=
            (setting.starts_with("MALLOC_CONF=") ? withPrefix(prefix, "") : "") + setting + "\n";
    for (const auto& sentences : {differencesFromRecording(script), conditions.remarks}) {
        for (const std::string& sentence : sentences)
            property::addWarning(stream.properties, "Replay: " + sentence);
    }
    return stream;
}

NewStacks copyOf(const Stacks& stacks) {
    constexpr uint32_t kFirstNode = raw(StackId::CutShort) + 1;
    NewStacks batch{{}, {}, StackId{kFirstNode}, {stacks.nodes.begin() + kFirstNode, stacks.nodes.end()}};
    for (uint32_t id = 1; id < stacks.modules.size(); ++id)
        batch.modules.emplace_back(ModuleId{id}, stacks.modules[id]);
    for (uint32_t id = 1; id < stacks.frames.size(); ++id)
        batch.frames.emplace_back(FrameId{id}, stacks.frames[id]);
    return batch;
}

bool isThePrograms(NoteKind kind) {
    return kind == NoteKind::ThreadStart || kind == NoteKind::ThreadExit || kind == NoteKind::Gap ||
           kind == NoteKind::Mark || kind == NoteKind::Tuning;
}

void place(Event& event, const Step& step, const Result& result) {
    event.returned = result.returned;
    event.usable = step.action == Action::Carve  ? Bytes{SitePool::cellSize(event.size)}
                   : result.usable >= event.size ? result.usable
                                                 : Bytes{};
    event.arena = result.arena;
}

}  // namespace

ReplayWriter::ReplayWriter(const Script& script, const Conditions& conditions, TraceWriter trace)
    : script_(script),
      trace_(std::move(trace)),
      stream_(describeReplay(script, conditions), trace_),
      baseline_(readBaseline(*script.reader, script.stream.id)),
      source_(*script.reader, script.stream.id),
      segment_(source_.next()) {}

void ReplayWriter::begin(const std::string& arenas, bool seesMappings) {
    if (seesMappings) stream_.info().properties[property::kMaps] = "seen";
    if (!arenas.empty()) stream_.info().properties[property::kArenas] = arenas;
    Properties properties = recorder::describeHost();
    properties[property::kOrigin] = "replay";
    trace_.setProperties(properties);
    trace_.saveStream(stream_.info());
    for (const ThreadInfo& thread : script_.reader->threads(script_.stream.id))
        trace_.saveThread(kStream, thread);
    trace_.addStacks(copyOf(script_.reader->stacks()));
}

void ReplayWriter::add(PlayedBatch played) {
    throwIfFailed();
    queue_.post([this, played = std::move(played)]() mutable { write(played); });
}

void ReplayWriter::close() {
    queue_.waitUntilIdle();
    throwIfFailed();
    const Batch& last = script_.batches.back();
    const bool isWhole = last.end == script_.stream.endEvent && last.time >= script_.stream.endTime;
    copyNotes(isWhole ? Nanoseconds{UINT64_MAX} : last.time);
    if (!baseline_.empty()) trace_.replaceBaseline(kStream, baseline_);
    const bool isCutOff = source_.damage() || script_.stream.cutOff();
    stream_.finish(isCutOff ? Ending::CutOff : isWhole ? script_.stream.ending : Ending::Stopped);
    trace_.close();
}

void ReplayWriter::throwIfFailed() {
    if (const std::optional<std::string> failure = queue_.failure()) throw Error(*failure);
}

void ReplayWriter::write(PlayedBatch& played) {
    std::span<const MappingNote> mappings = played.mappings;
    for (size_t i = 0; i < played.steps.size(); ++i) {
        size_t count = 0;
        while (count < mappings.size() && mappings[count].step <= i) ++count;
        writeStep(played.steps[i], played.results[i], mappings.first(count));
        mappings = mappings.subspan(count);
    }
    const Nanoseconds time = played.batch.time;
    if (baselineDone_ == baseline_.size()) copyNotes(time);
    writeMappings(mappings, ThreadId::None, ArenaId::None);
    if (baselineDone_ < baseline_.size()) return;
    if (played.anonymous != lastAnonymous_ || played.pages) {
        lastAnonymous_ = played.anonymous;
        stream_.add({.kind = NoteKind::Resident, .time = time, .size = played.anonymous});
    }
    if (!played.pages) return;
    PageSampleInfo& info = played.pages->info;
    info.event = info.endEvent = stream_.nextEvent();
    // Samples are stored by their time, which batches can share.
    info.time = std::max(time, nextSampleTime_);
    nextSampleTime_ = info.time + Nanoseconds{1};
    trace_.addPageSample(kStream, *played.pages);
}

// Pages are mapped before the block that needs them, and given back after the release that frees them.
void ReplayWriter::writeStep(const Step& step, const Result& result, std::span<const MappingNote> mappings) {
    if (step.role == Role::Prelude) preludeReleased_ = result.released;
    if (step.role == Role::Baseline) place(baseline_.at(baselineDone_++).allocation, step, result);
    if (step.role != Role::Event) return writeMappings(mappings, ThreadId::None, result.arena);
    if (!copyNotes(Nanoseconds{UINT64_MAX}))
        throw Error(script_.reader->path(), "it changed during the replay", "replay a snapshot of it");
    if (mappings.empty()) return writeEvent(step, result);
    const ThreadId thread = segment_->events[nextEvent_].thread;
    const bool isFree = step.action == Action::Free;
    if (isFree) writeEvent(step, result);
    // A free that maps memory is setting up an arena for its thread, which need not be the block's.
    const bool startsArena = isFree && mappings.front().note.kind == NoteKind::Map;
    writeMappings(mappings, thread, startsArena ? ArenaId::None : result.arena);
    if (!isFree) writeEvent(step, result);
}

void ReplayWriter::writeMappings(std::span<const MappingNote> mappings, ThreadId thread, ArenaId arena) {
    for (const MappingNote& mapping : mappings) {
        Note note = mapping.note;
        note.thread = thread;
        note.arena = arena;
        stream_.add(std::move(note));
    }
}

void ReplayWriter::writeEvent(const Step& step, const Result& result) {
    Event event = segment_->events[nextEvent_++];
    if (event.released != Address{}) {
        // An odd address is no block's, so a release that matched nothing still does not.
        event.released = preludeReleased_ != Address{}  ? std::exchange(preludeReleased_, {})
                         : result.released != Address{} ? result.released
                                                        : Address{raw(event.released) | 1};
    }
    if (event.allocates()) place(event, step, result);
    stream_.add(event);
}

bool ReplayWriter::copyNotes(Nanoseconds until) {
    for (; segment_ != nullptr; segment_ = source_.next(), nextEvent_ = nextNote_ = 0) {
        for (; nextNote_ < segment_->notes.size(); ++nextNote_) {
            const Note& note = segment_->notes[nextNote_];
            if (note.event > segment_->info.first + nextEvent_ || note.time > until) return true;
            if (isThePrograms(note.kind)) {
                stream_.add(note);
            } else if (note.time > lastNoteTime_) {
                stream_.add({.kind = NoteKind::Tick, .time = note.time});
            }
            lastNoteTime_ = note.time;
        }
        if (nextEvent_ < segment_->events.size()) return true;
    }
    return false;
}

}  // namespace heapscape::replay
