// Writes small traces by hand, and opens them.
#pragma once

#include <deque>

#include "analysis/base/progress.h"
#include "analysis/heap/heap.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "tests/support/paths.h"

namespace heapscape::analysis {

inline const Progress kQuiet;

constexpr uint64_t kPage = 4096;
constexpr uint64_t kMebibyte = 1 << 20;

class TraceBuilder {
public:
    explicit TraceBuilder(TraceWriter::Mode mode = TraceWriter::Mode::WhenClosed)
        : path(scratch / "test.heapscape"), trace_(path, Overwrite::No, mode) {}

    // Starts a stream, to which the calls below then go. Its id is the next one, from 1.
    StreamWriter& begin(StreamInfo info = {.pid = 1}) {
        info.id = StreamId{static_cast<uint32_t>(streams_.size() + 1)};
        return streams_.emplace_back(std::move(info), trace_);
    }
    StreamWriter& stream() { return streams_.empty() ? begin() : streams_.back(); }
    TraceWriter& writer() { return trace_; }

    // An event with the caller and stack of these functions, innermost first. "f:1" and "f:2" are lines of f.
    Event from(const std::vector<std::string>& functions) {
        Event event{.thread = ThreadId{1}};
        const ModuleId module = interner_.module({.path = "/app"});
        for (auto name = functions.rbegin(); name != functions.rend(); ++name) {
            const uint64_t offset = offsets_.try_emplace(*name, offsets_.size() + 1).first->second;
            event.caller = interner_.frame(
                {module,
                 offset,
                 {{name->substr(
                       0, name->ends_with(":1") || name->ends_with(":2") ? name->size() - 2 : name->size()),
                   "app.c", static_cast<uint32_t>(offset)}}});
            event.stack = interner_.stack(event.stack, event.caller);
        }
        return event;
    }
    void allocate(uint64_t address, uint64_t size, Event event = {.thread = ThreadId{1}}) {
        event.returned = Address{address};
        event.size = Bytes{size};
        stream().add(event);
    }
    void release(uint64_t address, ThreadId thread = ThreadId{1}) {
        stream().add(Event{.released = Address{address}, .thread = thread, .op = Op::Free});
    }
    // A millisecond after the last.
    Nanoseconds note(Note note = {}) {
        note.time = now_ += milliseconds(1);
        stream().add(note);
        return now_;
    }
    void idle(Nanoseconds time) {
        note();
        now_ += time;
        note();
    }
    void reading(uint64_t anonymous) { note({.kind = NoteKind::Resident, .size = Bytes{anonymous}}); }
    // `elsewhere` is resident too, but in no listed range.
    Instant sample(const std::vector<AddressRange>& resident, Bytes elsewhere = {}) {
        const Instant at{stream().nextEvent(), note()};
        PageSample sample{{at.event, at.event, at.time, elsewhere}, {}, resident, {}};
        for (const AddressRange range : resident) sample.info.anonymous += range.size();
        trace_.addPageSample(stream().info().id, sample);
        return at;
    }

    // Lets readers of a live trace see all so far.
    void commit() {
        trace_.addStacks(interner_.takeNew());
        for (StreamWriter& each : streams_) each.flush();
        trace_.commit();
    }
    void close(Ending ending = Ending::Exited) {
        stream();
        trace_.addStacks(interner_.takeNew());
        for (StreamWriter& each : streams_) each.finish(ending);
        trace_.close();
    }
    Heap open(StreamId stream = StreamId{1}) const {
        return {std::make_shared<TraceReader>(path), stream, Progress()};
    }
    Heap closeAndOpen() {
        close();
        return open();
    }

    const testing::Scratch scratch;
    const std::string path;

private:
    TraceWriter trace_;
    StackInterner interner_;
    std::map<std::string, uint64_t> offsets_;
    std::deque<StreamWriter> streams_;
    Nanoseconds now_;
};

inline AddressRange rangeAt(uint64_t begin, uint64_t size) {
    return {Address{begin}, Address{begin + size}};
}

}  // namespace heapscape::analysis
