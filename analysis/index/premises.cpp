#include "analysis/index/premises.h"

#include "analysis/index/totals_part.h"
#include "analysis/state/batch_pipeline.h"
#include "analysis/state/batch_reader.h"
#include "formats/error.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

// Values without padding, so that equal ones have equal bytes.
class Fingerprint {
public:
    template <typename... Values>
    void add(const Values&... values) {
        static_assert(((std::has_unique_object_representations_v<Values> || Sequence<Values>)&&...));
        bytes_(values...);
    }
    void addProperties(const Properties& properties, std::initializer_list<const char*> keys) {
        for (const char* key : keys) add(std::string(property::text(properties, key).value_or("")));
    }
    uint64_t hash() const {
        const std::span<const uint8_t> bytes = bytes_.bytes();
        return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }

private:
    ArchiveWriter bytes_;
};

}  // namespace

size_t settledSegments(const TraceReader& reader, const StreamInfo& stream, const SamplePlan& plan) try {
    const std::vector<SegmentInfo>& segments = reader.segments(stream.id);
    size_t settled = segmentsBefore(segments, plan.unsettledFrom(stream));
    // What a thread's exit after the last event means depends on whether the process has ended too.
    const auto isLastExit = [&](const Note& note) {
        return note.kind == NoteKind::ThreadExit && note.event == stream.endEvent;
    };
    for (size_t position = settled; position > 0 && segments[position - 1].end() == stream.endEvent;
         --position) {
        if (std::ranges::any_of(reader.readNotes(stream.id, segments[position - 1]), isLastExit))
            settled = position - 1;
    }
    return settled;
} catch (const Damage&) {
    return 0;
}

uint64_t premisesOf(const TraceReader& reader, const StreamInfo& stream, Grouping grouping,
                    const SamplePlan& plan, size_t segments) {
    Fingerprint print;
    print.addProperties(reader.properties(),
                        {property::kStartedAt, property::kHost, property::kPageSize, property::kHugePages});
    print.addProperties(stream.properties, {property::kSamplePeriod, property::kSampleBias,
                                            property::kRegions, property::kRegionSeed});
    print.add(stream.pid, stream.pool, stream.allocator, stream.stacks, stream.beginning, stream.fork,
              beginningOf(stream), grouping, releasesOf(reader.properties(), stream), plan.cuts().empty());
    if (const StreamInfo* parent = forkedFrom(reader, stream))
        print.add(parent->id, parent->beginning, std::min(parent->endEvent, stream.fork.end));

    const std::vector<SegmentInfo>& all = reader.segments(stream.id);
    for (const SegmentInfo& segment : std::span(all).first(segments)) print.add(segment);
    for (const Instant cut : plan.cuts()) {
        if (segmentsBefore(all, cut) < segments) print.add(cut);
    }
    if (segments != 0) {
        Segment last;
        reader.readSegment(stream.id, all[segments - 1], last);
        uint64_t events = 0;
        for (const Event& event : last.events)
            events = mix(events ^ raw(event.released) ^ raw(event.returned)) + raw(event.size);
        print.add(events);
    }
    return print.hash();
}

}  // namespace heapscape::analysis
