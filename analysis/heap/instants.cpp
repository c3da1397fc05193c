// The members of Heap that turn what the user names into an instant.
#include <fmt/format.h>

#include "analysis/heap/heap.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr std::string_view kMarkPrefix = "mark:";

[[noreturn]] void refuse(const Heap& heap, const std::string& cause, const std::string& remedy) {
    throw Error(heap.reader().path(), cause, remedy);
}

Instant markNamed(const Heap& heap, std::string_view name) {
    std::optional<Instant> found;
    heap.visitNotes(heap.summary().end, [&](const Note& note) {
        if (note.kind == NoteKind::Mark && note.text == name) found = {note.event, note.time};
        return !found;
    });
    if (found) return *found;
    refuse(heap, fmt::format("there is no mark named '{}'", name),
           "`heapscape sql` lists them in the table notes");
}

}  // namespace

Instant Heap::resolve(std::string_view text) const {
    const Instant begin = summary().begin;
    const Instant end = summary().end;
    if (text == "start")
        return isInspection() && !timeline().splits.empty() ? timeline().splits.front().at : begin;
    if (text == "end") return end;
    if (text == "peak") return peak();
    if (text.starts_with(kMarkPrefix)) return markNamed(*this, text.substr(kMarkPrefix.size()));
    if (const auto count = parseCount(text)) {
        const EventNumber event{*count};
        if (begin.event <= event && event <= end.event) return atEvent(event);
        refuse(*this, fmt::format("there is no event {}", *count),
               fmt::format("choose one from {} to {}", raw(begin.event), raw(end.event)));
    }
    const auto time = parseDuration(text);
    if (!time)
        refuse(*this, fmt::format("'{}' is not an instant", text),
               "use start, end, peak, an event number, a time such as 12.5s, or mark:NAME");
    if (!hasClock()) refuse(*this, "the trace has no clock", "give an event number instead of a time");
    if (*time > end.time)
        refuse(*this, fmt::format("the process ends at {}, before {}", formatDuration(end.time), text),
               "choose an earlier time, or end");
    return atTime(*time);
}

// A process may have sat idle at that event number: this is the end of any such pause.
Instant Heap::atEvent(EventNumber event) const {
    if (event >= summary().end.event) return summary().end;
    event = std::max(event, summary().begin.event);
    return {event, clock().timeOf(event)};
}

Instant Heap::atTime(Nanoseconds time) const {
    time = std::clamp(time, summary().begin.time, summary().end.time);
    return {clock().eventAfter(time, summary().end.event), time};
}

std::string describeInstant(const Heap& heap, Instant instant) {
    if (heap.isInspection()) {
        const std::vector<PageSampleInfo> all = heap.reader().pageSamples(heap.stream().id);
        const auto number =
            std::ranges::count_if(all, [&](const PageSampleInfo& it) { return it.time <= instant.time; });
        return all.size() == 1 ? "the inspection"
                               : fmt::format("inspection {} ({})", number, formatDuration(instant.time));
    }
    const std::string event = "event " + formatCount(raw(instant.event));
    return heap.hasClock() ? fmt::format("{} ({})", formatDuration(instant.time), event) : event;
}

Instant Heap::peak() const {
    const std::vector<SplitPoint>& splits = timeline().splits;
    const auto lower = [](const SplitPoint& a, const SplitPoint& b) { return a.split.total < b.split.total; };
    if (!splits.empty()) return std::max_element(splits.begin(), splits.end(), lower)->at;
    return std::max(summary().peakLiveAt, summary().begin);
}

}  // namespace heapscape::analysis
