#include "analysis/map/heap_map.h"

#include <cmath>

#include "formats/error.h"
#include "formats/properties.h"

namespace heapscape::map {
namespace {

// The break only moves at its top, so it is widest when the process is largest.
std::optional<AddressRange> breakHeapOf(const analysis::Heap& heap) {
    const analysis::SplitPoint* point = heap.timeline().splitNearest(heap.peak());
    if (point == nullptr) return std::nullopt;
    for (const Mapping& mapping : heap.reader().readPageSample(heap.stream().id, point->sample).mappings) {
        if (mapping.kind == MappingKind::Break) return mapping.range;
    }
    return AddressRange{};
}

// Each inspection is drawn until the next, so the last needs some room too.
Nanoseconds endOfTime(const analysis::Heap& heap) {
    if (heap.isPreview()) return heap.summary().end.time;
    const StreamInfo& stream = heap.stream();
    const uint64_t inspections = property::number(stream.properties, property::kInspections).value_or(0);
    return stream.endTime +
           Nanoseconds{
               inspections < 2 ? 0 : raw(analysis::excess(stream.endTime, stream.startTime)) / inspections};
}

Offset toOffset(double value) {
    return static_cast<Offset>(std::clamp(value, 0.0, 0x1p64 - 0x1p14));
}

}  // namespace

OffsetRange Viewport::offsets() const {
    return {toOffset(std::floor(low)), toOffset(std::ceil(high))};
}

HeapMap::HeapMap(std::shared_ptr<const TraceReader> reader, StreamId stream,
                 const analysis::Progress& progress, const std::vector<std::string>& skipFrames)
    : HeapMap(analysis::Heap(std::move(reader), stream, progress), skipFrames) {}

HeapMap::HeapMap(analysis::Heap heap, const std::vector<std::string>& skipFrames)
    : heap_(std::move(heap)),
      addresses_(zoom().firstUses, breakHeapOf(heap_)),
      time_(zoom(), heap_.stream().startTime, endOfTime(heap_)),
      skipFrames_(skipFrames) {}

HeapMap::~HeapMap() = default;

const analysis::Sites& HeapMap::sites() const {
    std::call_once(sitesFound_, [this] { sites_.emplace(heap_, skipFrames_); });
    return *sites_;
}

Across HeapMap::usualAcross() const {
    return heap_.isInspection() && time_.hasClock() ? Across::Time : Across::Events;
}

Viewport HeapMap::whole(Across across) const {
    return {across, time_.begin(across), time_.end(across), 0,
            static_cast<double>(std::max(addresses_.size(), kMapPage))};
}

void throwChangedTrace(const TraceReader& reader) {
    throw Error(reader.path(), "its events are no longer as they were when it was indexed", "open it again");
}

}  // namespace heapscape::map
