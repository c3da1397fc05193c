#include "analysis/compare/scope.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/shutdown.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/heap/open.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/heap/sampling.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// Each is replayed for every candidate.
constexpr size_t kMostMembers = 32;

// Whether the program sits for a while with its data freed. Its size then is what someone would measure.
bool restsAtTheEnd(const Heap& heap, Instant beforeFall) {
    constexpr Nanoseconds kLeastRest = milliseconds(400);
    const std::vector<LivePoint>& points = heap.timeline().live;
    const Bytes close =
        fraction(apart(heap.timeline().pointBefore(beforeFall.event).live, points.back().live), 20);
    auto since = points.rbegin();
    while (since + 1 != points.rend() && since[1].at > beforeFall &&
           apart(since[1].live, points.back().live) <= close)
        ++since;
    return close != Bytes{} && excess(heap.summary().end.time, since->at.time) >= kLeastRest;
}

// Before a shutdown that leads straight into the exit, but never before the peak.
Instant endOfWork(const Heap& heap) {
    const Instant judged = judgedInstant(heap);
    if (restsAtTheEnd(heap, judged)) return heap.summary().end;
    Bytes highest;
    for (const LivePoint& point : heap.timeline().live) {
        if (point.at <= judged) highest = std::max(highest, point.highest);
    }
    const Summary& summary = heap.summary();
    if (summary.peakLiveAt <= judged || summary.peakLive <= highest + fraction(highest, 100)) return judged;
    return std::max(summary.peakLiveAt, heap.atEvent(summary.peakLiveAt.event));
}

Bytes largestShareOf(const ImageSizes& image) {
    Bytes largest;
    for (const ShareReading& reading : image.readings)
        largest =
            std::max(largest, reading.proportional - std::min(reading.proportional, reading.sharedMemory));
    return largest;
}

// Workers may change their titles, so a fork counts whatever its command is.
bool runsTheSame(const TraceReader& reader, const StreamInfo& one, const StreamInfo& other) {
    const auto founderOf = [&](const StreamInfo* stream) {
        while (const StreamInfo* parent = forkParentOf(reader, *stream)) stream = parent;
        return stream;
    };
    const auto programOf = [&](const StreamInfo& stream) {
        const std::vector<std::string>& command = founderOf(&stream)->command;
        return command.empty() ? "" : command.front();
    };
    const auto settingsOf = [](const StreamInfo& stream) {
        return property::text(stream.properties, property::kAllocatorSettings);
    };
    return programOf(one) == programOf(other) && one.allocator == other.allocator &&
           settingsOf(one) == settingsOf(other);
}

}  // namespace

void requireReplayable(const TraceReader& reader, const StreamInfo& stream) {
    requireEveryBlock(reader, stream,
                      "a replay needs every block, since each decides where the next one goes");
}

Scope Scope::ofProcess(const Heap& heap, const Bounds& bounds) {
    requireReplayable(heap.reader(), heap.stream());
    Scope scope;
    Span span{heap.summary().begin, heap.summary().end};
    if (!bounds.from.empty()) span.from = heap.resolve(bounds.from);
    if (!bounds.to.empty()) span.to = heap.resolve(bounds.to);
    if ((span.from >= span.to || span.to.event == heap.summary().begin.event) &&
        !(bounds.from.empty() && bounds.to.empty())) {
        throw Error(heap.reader().path(),
                    fmt::format("nothing lies between {} and {}", describeInstant(heap, span.from),
                                describeInstant(heap, span.to)),
                    "give a later --to, or an earlier --from");
    }
    if (bounds.to.empty() && bounds.leavesOutShutdown) {
        if (const Instant end = endOfWork(heap); span.from < end && end < span.to) {
            span.to = end;
            scope.remarks_.emplace_back(
                "The way in which the program stops is left out; `--to end` takes it in.");
        }
    }
    for (const StreamInfo* other : heapsBeside(heap.reader(), heap.stream())) {
        scope.remarks_.push_back(fmt::format(
            "The process also has a {0} heap, which counts as it was recorded; `--pool {0}` replays that.",
            printable(nameOfHeap(*other))));
    }
    scope.members_.push_back({&heap, span});
    return scope;
}

Scope Scope::ofService(const Heap& largest, const Bounds& bounds, const Progress& progress) {
    Scope scope = ofProcess(largest, bounds);
    const TraceReader& reader = largest.reader();
    if (reader.streams().size() == 1 || !largest.stream().pool.empty() || largest.timeline().splits.empty())
        return scope;
    const TreeSizes tree(reader, progress);
    if (!tree.peak()) return scope;
    const Nanoseconds from = bounds.from.empty() ? Nanoseconds{} : scope.first().span.from.time;
    const Nanoseconds to = bounds.to.empty() ? Nanoseconds{UINT64_MAX} : scope.first().span.to.time;

    const Bytes least = fraction(largestShareOf(tree.imageOf(largest.stream().id)), 50);
    std::vector<const ImageSizes*> others;
    for (const ImageSizes& image : tree.images()) {
        const StreamInfo& stream = *image.stream;
        if (stream.id != largest.stream().id && stream.ending != Ending::Execed &&
            stream.beginning != Beginning::MidRun && stream.startTime < to && stream.endTime > from &&
            largestShareOf(image) > least && runsTheSame(reader, stream, largest.stream()))
            others.push_back(&image);
    }
    std::ranges::stable_sort(others, std::greater(),
                             [](const ImageSizes* image) { return largestShareOf(*image); });
    for (const ImageSizes* image : std::span(others).first(std::min(others.size(), kMostMembers - 1))) {
        const Heap& heap = scope.opened_.emplace_back(openBeside(largest, image->stream->id, progress));
        if (heap.timeline().splits.empty()) continue;
        Span span{heap.summary().begin, heap.summary().end};
        if (from > span.from.time) span.from = heap.atTime(from);
        if (to < span.to.time) span.to = heap.atTime(to);
        if (bounds.to.empty() && bounds.leavesOutShutdown) span.to = std::max(span.from, endOfWork(heap));
        scope.members_.push_back({&heap, span});
    }
    if (!scope.isService()) return scope;

    for (Member& member : scope.members_)
        member.countsOnlyChange = member.heap->stream().beginning == Beginning::Forked;
    if (bounds.to.empty() && bounds.leavesOutShutdown) scope.endTogether(tree.peak()->time);
    scope.remarks_.push_back(
        fmt::format("The figures add up {}, and any other counts as it was recorded. --pid chooses one.",
                    counted(scope.members_.size(), "process", "processes")));
    if (others.size() >= kMostMembers) {
        scope.remarks_.push_back(
            fmt::format("Only the largest {} of {} like processes were replayed. The rest would save too, "
                        "which is not counted.",
                        kMostMembers, others.size() + 1));
    }
    return scope;
}

// A service stops when the first of the processes that lasted begins to, unless its peak was yet to come.
void Scope::endTogether(Nanoseconds peak) {
    constexpr Nanoseconds kGrace = milliseconds(2000);
    Nanoseconds begin{UINT64_MAX};
    Nanoseconds last;
    for (const Member& member : members_) {
        begin = std::min(begin, member.span.from.time);
        last = std::max(last, member.heap->summary().end.time);
    }
    const uint64_t run = raw(excess(last, begin));
    const Nanoseconds late = last - std::max(Nanoseconds{run / 10}, std::min(kGrace, Nanoseconds{run / 4}));
    Nanoseconds end = last;
    for (const Member& member : members_) {
        if (member.heap->summary().end.time >= late && member.span.from.time < late)
            end = std::min(end, member.span.to.time);
    }
    end = std::max(end, peak);
    for (Member& member : members_) {
        const Instant own = member.heap->summary().end;
        member.span.to = std::max(
            member.span.from, own.time <= end ? own
                                              : std::min(member.heap->atTime(end),
                                                         member.span.to.time == end ? member.span.to : own));
    }
}

std::string Scope::describe() const {
    const Heap& heap = *first().heap;
    uint64_t events = 0;
    uint64_t threads = 0;
    for (const Member& member : members_) {
        events += member.heap->summary().events();
        threads += std::max<uint64_t>(member.heap->summary().threads, 1);
    }
    std::string text = fmt::format(
        "{}: {}{}, {}, {}", printable(heap.reader().path().string()),
        describeStream(heap.reader(), heap.stream().id),
        isService() ? " and " + counted(members_.size() - 1, "other process", "other processes") : "",
        counted(events, "event"), counted(threads, "thread"));
    const Span& span = first().span;
    if (span.from != heap.summary().begin) text += ", from " + describeInstant(heap, span.from);
    if (span.to != heap.summary().end) text += ", up to " + describeInstant(heap, span.to);
    return text;
}

}  // namespace heapscape::analysis
