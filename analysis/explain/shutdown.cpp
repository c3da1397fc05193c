#include "analysis/explain/shutdown.h"

#include "analysis/explain/trend.h"
#include "analysis/heap/sample_fit.h"
#include "formats/languages.h"

namespace heapscape::analysis {
namespace {

// An exiting program waits up to 100 ms for its last page sample, and may wait a little for its threads.
constexpr Nanoseconds kShortestPause = milliseconds(250);
constexpr Nanoseconds kLongestPause = milliseconds(2000);
constexpr Nanoseconds kLongestGrace = milliseconds(10'000);
// In a shorter run, times depend more on the machine's load than on the program.
constexpr Nanoseconds kLeastTimedRun = milliseconds(1000);
constexpr Bytes kLeastPartialFall = mebibytes(8);

class FallSearch {
public:
    FallSearch(const Heap& heap, Course course)
        : heap_(heap),
          course_(std::move(course)),
          end_(heap.summary().end),
          run_(timeBetween(heap.summary().begin, end_)) {}

    // `least` is the smallest fall that counts.
    std::optional<ClosingFall> find(Bytes least) const {
        if (course_.empty()) return std::nullopt;
        const Nanoseconds pause = std::clamp(Nanoseconds{raw(run_) / 10}, kShortestPause, kLongestPause);
        const LivePoint* top = topOfFall(least, pause);
        std::optional<ClosingFall> fall;
        if (top != nullptr) fall = {leaving(*top), top->live - course_.back().live, isQuick(*top, pause)};
        if (run_ < kLeastTimedRun) return fall;

        const LivePoint* earlier = topOfFall(least, std::min(Nanoseconds{raw(run_) / 3}, kLongestGrace));
        const bool saysMore = !fall || !fall->isShutdown ||
                              (earlier != nullptr && earlier->live > top->live + fraction(top->live, 4));
        if (earlier != nullptr && saysMore && isGraceful(*earlier))
            fall = {leaving(*(top = earlier)), earlier->live - course_.back().live, true};
        if (fall && fall->isShutdown) fall->before = leaving(beforeSpike(*top));
        return fall;
    }

    // A last piece of work, such as saving the state, may take far more memory than the run did. It is no
    // steady period, so this is the point before it; the point itself where there is none.
    const LivePoint& beforeSpike(const LivePoint& top) const {
        const Nanoseconds brief = std::min(Nanoseconds{raw(run_) / 8}, kLongestPause);
        const LivePoint* foot = &top;
        for (const LivePoint* point = &top; point != course_.data() && run_ >= kLeastTimedRun;) {
            // A few large blocks may take longer to fill.
            const bool isAbrupt = top.at.event - (--point)->at.event <= heap_.summary().events() / 100;
            if (timeBetween(leaving(*point), leaving(top)) > (isAbrupt ? brief + brief : brief)) break;
            if (point->live + fraction(top.live, 50) < foot->live) foot = point;
        }
        const Bytes spike = top.live - foot->live;
        const bool isMuchWork = top.at.event - foot->at.event > heap_.summary().events() / 4;
        if (spike < std::max(kLeastPartialFall, fraction(top.live, 3)) || isMuchWork) return top;
        const auto spoilsIt = [&](const LivePoint& point) {
            const bool wasClimbing =
                timeBetween(point.at, foot->at) <= brief && point.live + fraction(spike, 5) < foot->live;
            return wasClimbing || point.highest > foot->live + fraction(spike, 2);
        };
        return std::any_of(course_.data(), foot, spoilsIt) ? top : *foot;
    }

    Instant endBeforeSpike() const { return course_.empty() ? end_ : leaving(beforeSpike(course_.back())); }

private:
    bool isQuick(const LivePoint& top, Nanoseconds pause) const {
        const Instant from = leaving(top);
        // However short the run, Python takes its data apart as it ends.
        const bool isBrief = end_.event - from.event <= heap_.summary().events() / 10 ||
                             ((run_ >= kLeastTimedRun || hasPythonFrames(heap_.stacks())) &&
                              raw(timeBetween(from, end_)) <= raw(run_) / 5);
        const bool isTotal = course_.back().live < fraction(top.live, 100);
        return isBrief || timeBetween(top.at, from) >= pause || (isTotal && !growthAt(heap_, from));
    }

    // A service may take its time to stop, and linger afterwards. A program that frees its data and then
    // idles looks the same, so that must be short beside the time for which the data was held.
    bool isGraceful(const LivePoint& top) const {
        const Instant from = leaving(top);
        const LivePoint* since = &top;
        while (since != course_.data() && since[-1].live >= fraction(top.live, 10)) --since;
        const uint64_t held = raw(timeBetween(since->at, from));
        const uint64_t stopping = raw(timeBetween(from, end_));
        if (course_.back().live >= fraction(top.live, 4) || worksAfter(from)) return false;
        return stopping <= held / 4 || (stopping <= held && growsUnderWork(from));
    }

    bool worksAfter(Instant from) const {
        const LivePoint& point = heap_.timeline().pointBefore(from.event);
        return heap_.summary().allocations - point.allocations > point.allocations / 20 + 100;
    }

    // Serving frees much as it goes, and filling a table does not.
    bool growsUnderWork(Instant at) const {
        const std::optional<Rise> rise =
            growthOf(heap_, {course_.begin(), std::ranges::upper_bound(course_, at, {}, &LivePoint::at)}, at);
        if (!rise || !rise->isGradual) return false;
        const LivePoint& from = heap_.timeline().pointBefore(rise->from.at.event);
        const LivePoint& to = heap_.timeline().pointBefore(at.event);
        const uint64_t calls = to.at.event - from.at.event;
        return calls - std::min(calls, to.allocations - from.allocations) >= calls / 20;
    }

    // A process may sit at a point for long: this is when it moves on.
    Instant leaving(const LivePoint& point) const {
        if (&point == &course_.back()) return end_;
        return {point.at.event,
                std::clamp(heap_.atEvent(point.at.event).time, point.at.time, (&point)[1].at.time)};
    }

    // A shutdown comes in stages. So this goes back from the end, for as long as something clearly higher
    // lies within one pause. It thus stops at the first steady stretch, and never crosses an idle one.
    // Null if the fall is slight or usual. One that leaves much behind must be large enough to mislead.
    const LivePoint* topOfFall(Bytes least, Nanoseconds pause) const {
        const uint64_t reach =
            run_ >= kLeastTimedRun ? UINT64_MAX : std::max<uint64_t>(heap_.summary().events() / 10, 2);
        const LivePoint* top = &course_.back();
        for (const LivePoint* point = top; point != course_.data();) {
            --point;
            if (timeBetween(leaving(*point), leaving(*top)) > pause ||
                top->at.event - point->at.event > reach)
                break;
            // A busy service swings, and its higher crests are no part of the fall.
            if (point[1].lowest < fraction(top->live, 2) && top->live >= course_.back().live + least) break;
            if (point->live > top->live + fraction(top->live, 100)) top = point;
        }
        const Bytes left = course_.back().live;
        if (left >= fraction(top->live, 4))
            least = std::max({least, kLeastPartialFall, fraction(top->live, 5)});
        return top->live - left < least || isUsual(*top, top->live - left) ? nullptr : top;
    }

    // Whether the program has lately fallen as far in the course of its work, as it does after each request.
    bool isUsual(const LivePoint& top, Bytes freed) const {
        const Bytes left = course_.back().live;
        bool wasHigh = false;
        for (const LivePoint* point = course_.data() + (&top - course_.data()) / 2; point <= &top; ++point) {
            if (wasHigh && point->lowest <= left + fraction(freed, 10)) return true;
            wasHigh = wasHigh || point->highest >= left + fraction(freed, 2);
        }
        return false;
    }

    const Heap& heap_;
    const Course course_;
    const Instant end_;
    const Nanoseconds run_;
};

// The fall begins somewhere between its top and the next point, so a sample in there may still precede it.
Instant sampledInstantNear(const Heap& heap, Instant top) {
    const Bytes live = heap.timeline().pointBefore(top.event).live;
    const std::vector<SplitPoint>& samples = heap.timeline().splits;
    const auto early = [&](const SplitPoint& sample) {
        return sample.at.event <= top.event || apart(sample.live, live) <= fraction(live, 100);
    };
    const auto pastThem = std::ranges::find_if_not(samples, early);
    // A sample may have caught a last spike that is too brief for the timeline to have a point on it.
    const auto isOnSpike = [&](const SplitPoint& sample) {
        return sample.live > live + std::max(kLeastPartialFall, fraction(live, 2)) &&
               sample.at.event + heap.summary().events() / 100 >= top.event;
    };
    const auto last = std::find_if_not(std::make_reverse_iterator(pastThem), samples.rend(), isOnSpike);
    if (last == samples.rend()) return top;
    if (last->at.event == top.event) return isStale(heap, *last, top) ? last->at : top;
    const bool isRecent = last->at.event + heap.summary().events() / 4 >= top.event;
    if (!isRecent && isStale(heap, *last, top)) return top;
    return growthAt(heap, last->at).has_value() == growthAt(heap, top).has_value() ? last->at : top;
}

}  // namespace

std::optional<ClosingFall> closingFall(const Heap& heap) {
    if (heap.stream().ending != Ending::Exited || heap.isInspection() || heap.unreadableEvents() != 0)
        return std::nullopt;
    const Instant end = heap.summary().end;
    std::optional<ClosingFall> ofBlocks = FallSearch(heap, liveCourse(heap, end)).find(mebibytes(1));
    if (ofBlocks) ofBlocks->before = sampledInstantNear(heap, ofBlocks->before);
    // An interpreter's data lies in mappings of its own, and may go before any block does.
    const auto mapped = [](const SplitPoint& point) {
        return point.split.outsideMalloc + point.sharedMemory.value_or(Bytes{});
    };
    std::optional<ClosingFall> ofMappings =
        FallSearch(heap, sampledCourse(heap, end, Spacing::Close, mapped)).find(mebibytes(8));
    if (ofMappings) {
        const std::vector<SplitPoint>& samples = heap.timeline().splits;
        const auto next = std::ranges::lower_bound(samples, ofMappings->before, {}, &SplitPoint::at);
        if (next != samples.begin() && (next == samples.end() || mapped(*next) < mapped(next[-1])))
            ofMappings->before = next[-1].at;
    }
    const bool mappingsLead =
        ofMappings && ofMappings->isShutdown &&
        (!ofBlocks || (ofMappings->freed > ofBlocks->freed && ofMappings->before < ofBlocks->before));
    return mappingsLead ? ofMappings : ofBlocks;
}

Instant judgedInstant(const Heap& heap) {
    const std::optional<ClosingFall> fall = closingFall(heap);
    const Instant end = heap.summary().end;
    if (heap.timeline().splits.empty() || heap.stream().ending != Ending::Exited || heap.isInspection())
        return end;
    if (fall) return fall->isShutdown ? fall->before : end;
    const Instant steady = FallSearch(heap, liveCourse(heap, end)).endBeforeSpike();
    return steady == end ? end : sampledInstantNear(heap, steady);
}

}  // namespace heapscape::analysis
