#include "analysis/map/stored_batches.h"

#include "analysis/base/large_vector.h"
#include "analysis/base/parallel.h"
#include "analysis/base/pipeline.h"
#include "analysis/index/leavers.h"

namespace heapscape::map {
namespace {

// The batches of one segment.
struct StoredSegment {
    Segment segment;
    std::vector<StoredBatch> batches;
};

void readStoredSegment(const HeapMap& map, const BatchVisit& visit, const SegmentInfo& info,
                       StoredSegment& into) {
    const ZoomSummary& zoom = map.zoom();
    const TraceReader& reader = map.heap().reader();
    const size_t first = std::max(visit.first, zoom.batchAt(info.first));
    const size_t end = info.events == 0 ? first : std::min(visit.end, zoom.batchAt(info.end() - 1) + 1);
    into.batches.resize(end - first);
    Pairer pairer(releasesOf(reader.properties(), map.heap().stream()));
    bool isDecoded = false;
    for (size_t number = first; number < end; ++number) {
        StoredBatch& batch = into.batches[number - first];
        batch.first = zoom.batches[number];
        if (batch.first < info.first || zoom.endOfBatch(number) > info.end()) throwChangedTrace(reader);
        loadLeavers(map.heap().index(), batch.first, batch.leavers);
        if (!visit.needsEvents(number)) {
            pairer.pair({}, batch);
            continue;
        }
        if (!std::exchange(isDecoded, true)) {
            analysis::reserveLarge(into.segment.events, std::min(info.events, kSegmentEvents));
            reader.readSegment(map.heap().stream().id, info, into.segment);
        }
        pairer.pair(std::span(into.segment.events)
                        .subspan(batch.first - info.first, zoom.endOfBatch(number) - batch.first),
                    batch);
        // Only the live set could tell that these were displaced.
        for (const auto& [block, at] : batch.leavers) {
            if (!block.inherited && block.born() >= batch.first)
                batch.endedAt.at(block.born() - batch.first) = at;
        }
    }
}

}  // namespace

void visitStoredBatches(const HeapMap& map, const BatchVisit& visit, const analysis::Progress& progress) {
    if (visit.first >= visit.end) return;
    const TraceReader& reader = map.heap().reader();
    const StreamId stream = map.heap().stream().id;
    const std::vector<SegmentInfo>& segments = reader.segments(stream);
    const size_t first = reader.findSegment(stream, map.zoom().batches[visit.first]);
    const size_t last = reader.findSegment(stream, map.zoom().batches[visit.end - 1]);
    if (first > last || last == segments.size()) throwChangedTrace(reader);

    const size_t threads = analysis::threadsFor(segments[last].end() - segments[first].first);
    std::vector<StoredSegment> slots(analysis::Pipeline::slotsFor(threads));
    const auto read = [&](size_t item) {
        const size_t slot = item % slots.size();
        readStoredSegment(map, visit, segments[first + item], slots[slot]);
        if (!visit.inAnyOrder) return;
        for (const StoredBatch& batch : slots[slot].batches) visit.inAnyOrder(batch, slot);
    };
    const auto follow = [&](size_t item) {
        const size_t slot = item % slots.size();
        for (const StoredBatch& batch : slots[slot].batches) visit.inOrder(batch, slot);
    };
    const size_t count = last + 1 - first;
    analysis::Pipeline({{read, false}, {follow}}, count, threads).runUpTo(count, [&](size_t done) {
        progress.update("Drawing", done, count);
    });
}

}  // namespace heapscape::map
