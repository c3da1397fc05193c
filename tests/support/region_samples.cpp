#include "tests/support/region_samples.h"

#include <tsl/robin_set.h>

#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "formats/store/segment_cursor.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"

namespace heapscape::testing {
namespace {

// What the instants that other tables refer to become in the sample.
using Renumbering = std::map<EventNumber, EventNumber>;

NewStacks allOf(const Stacks& stacks) {
    constexpr uint32_t kFirstNode = raw(StackId::CutShort) + 1;
    NewStacks all{{}, {}, StackId{kFirstNode}, {stacks.nodes.begin() + kFirstNode, stacks.nodes.end()}};
    for (uint32_t id = 1; id < stacks.modules.size(); ++id)
        all.modules.emplace_back(ModuleId{id}, stacks.modules[id]);
    for (uint32_t id = 1; id < stacks.frames.size(); ++id)
        all.frames.emplace_back(FrameId{id}, stacks.frames[id]);
    return all;
}

class EventSieve {
public:
    explicit EventSieve(RegionSample sample) : sample_(sample) {}

    bool admit(const Event& made) {
        if (!sample_.keeps(made.returned, made.size)) return false;
        kept_.insert(made.returned);
        return true;
    }

    std::optional<Event> sift(Event event) {
        const bool hasFailed = !isFree(event.op) && !event.allocates() && event.size != Bytes{};
        if (hasFailed) return std::nullopt;
        if (event.released != Address{} && kept_.erase(event.released) == 0) event.released = {};
        if (event.allocates() && admit(event)) return event;
        if (event.released == Address{}) return std::nullopt;
        return Event{.released = event.released, .thread = event.thread, .op = event.op};
    }

private:
    RegionSample sample_;
    tsl::robin_set<Address, MixedHash> kept_;
};

void copyStream(const TraceReader& reader, const StreamInfo& whole, RegionSample sample,
                std::map<StreamId, Renumbering>& numbers, TraceWriter& trace) {
    StreamInfo info = whole;
    info.endEvent = info.firstEvent;
    info.allocations = 0;
    info.ending = Ending::Open;
    if (whole.beginning == Beginning::Forked)
        info.fork = {numbers[whole.parent].at(whole.fork.begin), numbers[whole.parent].at(whole.fork.end)};
    property::setRegionSample(info.properties, sample);
    StreamWriter stream(info, trace);

    EventSieve sieve(sample);
    std::vector<BaselineBlock> baseline = readBaseline(reader, whole.id);
    std::erase_if(baseline, [&](const BaselineBlock& block) { return !sieve.admit(block.allocation); });
    if (whole.beginning == Beginning::Baseline) trace.replaceBaseline(whole.id, baseline);

    Renumbering& instants = numbers[whole.id];
    const std::vector<PageSampleInfo> pages = reader.pageSamples(whole.id);
    for (const PageSampleInfo& each : pages) instants.insert({{each.event, {}}, {each.endEvent, {}}});
    for (const StreamInfo& child : reader.streams()) {
        if (child.parent == whole.id) instants.insert({{child.fork.begin, {}}, {child.fork.end, {}}});
    }
    auto next = instants.begin();
    const auto reach = [&](EventNumber number) {
        for (; next != instants.end() && next->first <= number; ++next) next->second = stream.nextEvent();
    };
    const auto onEvent = [&](const Event& event, EventNumber number, Nanoseconds) {
        reach(number);
        if (const std::optional<Event> kept = sieve.sift(event)) stream.add(*kept);
    };
    SegmentCursor segments(reader, whole.id);
    while (const Segment* segment = segments.next())
        walk(*segment, onEvent, [&](const Note& note) { stream.add(note); });
    reach(EventNumber{UINT64_MAX});
    stream.finish(whole.ending);

    for (const ThreadInfo& thread : reader.threads(whole.id)) trace.saveThread(whole.id, thread);
    for (const PageSampleInfo& each : pages) {
        PageSample copy = reader.readPageSample(whole.id, each);
        copy.info.event = instants.at(each.event);
        copy.info.endEvent = instants.at(each.endEvent);
        trace.addPageSample(whole.id, copy);
    }
}

}  // namespace

void writeRegionSample(const std::string& whole, const std::string& sampled, RegionSample sample) {
    const TraceReader reader(whole);
    TraceWriter trace(sampled, Overwrite::Yes);
    trace.setProperties(reader.properties());
    trace.addStacks(allOf(reader.stacks()));
    std::map<StreamId, Renumbering> numbers;
    for (const StreamInfo& stream : reader.streams())
        copyStream(reader, stream, stream.pool.empty() ? sample : RegionSample{}, numbers, trace);
    trace.close();
}

}  // namespace heapscape::testing
