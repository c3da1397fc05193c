#include "recorder/collector/rolling_window.h"

#include <malloc.h>

#include <algorithm>

#include "analysis/history/history_keeper.h"
#include "formats/codec/segment_codec.h"
#include "formats/range_map.h"

namespace heapscape::recorder {
namespace {

// A segment's rows and notes take about as much room as this many events.
constexpr uint64_t kEventsPerSegmentOverhead = 500;

Nanoseconds endOf(const StreamInfo& stream, const std::vector<SegmentInfo>& segments, size_t position) {
    return position + 1 < segments.size() ? segments[position + 1].time : stream.endTime;
}

Nanoseconds chooseCutoff(const TraceReader& trace, double fraction) {
    std::vector<std::pair<Nanoseconds, uint64_t>> weights;
    double total = 0;
    for (const StreamInfo& stream : trace.streams()) {
        const std::vector<SegmentInfo>& segments = trace.segments(stream.id);
        for (size_t i = 0; i < segments.size(); ++i) {
            weights.emplace_back(endOf(stream, segments, i), segments[i].events + kEventsPerSegmentOverhead);
            total += static_cast<double>(weights.back().second);
        }
    }
    std::ranges::sort(weights);
    double remaining = total * fraction;
    for (const auto& [time, weight] : weights) {
        if ((remaining -= static_cast<double>(weight)) <= 0) return time;
    }
    return {};
}

// The notes that still hold at a cut. A resident size is noted only when it changes, and a mapping only once.
std::vector<Note> notesInForce(const std::optional<Note>& resident, const RangeMap<Note>& mappings) {
    std::vector<Note> notes;
    if (resident) notes.push_back(*resident);
    for (auto& [range, note] : mappings.entries()) {
        note.address = range.begin;
        note.size = range.size();
        notes.push_back(std::move(note));
    }
    return notes;
}

// Puts the notes in front of the segment's own. Their threads may have left the trace.
Blob carryInto(std::vector<Note> notes, const SegmentInfo& segment, const std::vector<Note>& own) {
    while (!notes.empty() && notes.size() + own.size() > kMaxSegmentEvents) notes.pop_back();
    if (notes.empty()) return {};
    for (Note& note : notes) {
        note.event = segment.first;
        note.time = segment.time;
        note.thread = ThreadId::None;
    }
    notes.insert(notes.end(), own.begin(), own.end());
    return packNotes(notes, segment);
}

// Folds the stream's first `count` segments into its baseline.
StreamCut cut(const TraceReader& trace, const StreamInfo& stream, size_t count, Bytes historySize) {
    StreamCut result{stream.id, 0, {stream.firstEvent, stream.startTime}, {}, {}};
    std::set<ThreadId> exited;
    RangeMap<Note> mappings;
    std::optional<Note> resident;
    for (const SegmentInfo& segment : std::span(trace.segments(stream.id)).first(count)) {
        for (const Note& note : trace.readNotes(stream.id, segment)) {
            if (note.kind == NoteKind::ThreadExit) exited.insert(note.thread);
            if (note.kind == NoteKind::Resident) resident = note;
            if (note.kind == NoteKind::OwnMap)
                mappings.assign({note.address, note.address + note.size}, note);
            if (note.kind == NoteKind::OwnUnmap) mappings.erase({note.address, note.address + note.size});
            result.start.time = note.time;
        }
        result.firstSegment = segment.index + 1;
        result.start.firstEvent = segment.end();
        result.start.droppedAllocations += segment.allocations;
    }
    if (count != 0) {
        const SegmentInfo& first = trace.segments(stream.id).at(count);
        result.firstNotes =
            carryInto(notesInForce(resident, mappings), first, trace.readNotes(stream.id, first));
    }
    result.history = planHistory(trace, stream, count, analysis::HistoryLimits::within(historySize));
    // Or the fold's table of blocks would come on top of the history's.
    if (!result.history.stored.empty()) malloc_trim(0);
    FoldedBaseline baseline = foldBaseline(trace, stream.id, count);
    result.baseline = std::move(baseline.parts);
    for (const ThreadId thread : baseline.threads) exited.erase(thread);
    result.goneThreads.assign(exited.begin(), exited.end());
    return result;
}

}  // namespace

WindowMove planWindowMove(const TraceReader& trace, double fraction, Bytes historySize) {
    const Nanoseconds cutoff = chooseCutoff(trace, fraction);
    // Processes that have ended will soon take their histories with them.
    const auto running = std::ranges::count(trace.streams(), Ending::Open, &StreamInfo::ending);
    const Bytes historyOfEach{raw(historySize) / static_cast<uint64_t>(std::max<ptrdiff_t>(running, 1))};
    WindowMove move;
    std::map<StreamId, EventNumber> firstEvents;
    for (const StreamInfo& stream : trace.streams()) {
        if (stream.ending != Ending::Open && stream.endTime < cutoff) {
            move.dropped.insert(stream.id);
            continue;
        }
        const std::vector<SegmentInfo>& segments = trace.segments(stream.id);
        size_t count = 0;
        while (count + 1 < segments.size() && endOf(stream, segments, count) <= cutoff) ++count;
        // A child whose fork is leaving the window needs a baseline of its own.
        const bool orphaned =
            stream.beginning == Beginning::Forked &&
            (move.dropped.contains(stream.parent) || firstEvents[stream.parent] > stream.fork.begin);
        // After a fork without handlers, the parent's events can reach the file later than the child's.
        const bool parentLags =
            stream.beginning == Beginning::Forked && trace.stream(stream.parent).endEvent < stream.fork.end;
        if (!orphaned && (count == 0 || parentLags)) continue;
        move.cuts.push_back(cut(trace, stream, count, historyOfEach));
        firstEvents[stream.id] = move.cuts.back().start.firstEvent;
    }
    return move;
}

}  // namespace heapscape::recorder
