#include "analysis/heap/stream_peaks.h"

#include <fmt/format.h>

#include <set>

#include "analysis/index/archive.h"
#include "analysis/index/cache.h"
#include "analysis/index/indexer.h"
#include "analysis/state/fork_walk.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

using Peaks = std::map<StreamId, Bytes>;

enum class Highest : bool { Exact, OnlyAhead };

Peaks walkedPeaks(const TraceReader& reader, const std::vector<StreamId>& streams, Highest wanted,
                  const Progress& progress) {
    std::set<StreamId> waiting(streams.begin(), streams.end());
    Peaks peaks;
    Bytes highest;
    ForkVisitor visitor{.task = "Comparing processes"};
    // The longest stream is usually the largest too, and need be read only until it takes the lead.
    visitor.enough = [&](const ForkedHeap& heap) {
        if (!waiting.contains(heap.stream.id)) return true;
        return wanted == Highest::OnlyAhead && waiting.size() == 1 && heap.peak > highest;
    };
    visitor.end = [&](const ForkedHeap& heap, const auto&) {
        if (waiting.erase(heap.stream.id) == 0) return;
        highest = std::max(highest, peaks[heap.stream.id] = heap.peak);
    };
    walkForks(reader, streams, visitor, progress);
    return peaks;
}

Peaks peaksWhileGrowing(const TraceReader& reader, const std::vector<StreamId>& streams,
                        const CacheEntry& entry, const Progress& progress) {
    constexpr const char* kSection = "peaks";
    const auto extentOf = [&](StreamId id) {
        const StreamInfo& stream = reader.stream(id);
        return fmt::format("{} {} {} {}-{}", raw(id), stream.pid, raw(stream.startTime),
                           raw(stream.firstEvent), raw(stream.endEvent));
    };
    std::map<std::string, Bytes> known;
    if (const auto kept = entry.open()) ArchiveReader(kept->head->get(kSection))(known);

    Peaks peaks;
    std::vector<StreamId> unknown;
    for (const StreamId id : streams) {
        const StreamInfo& stream = reader.stream(id);
        if (const auto found = known.find(extentOf(id)); found != known.end()) {
            peaks[id] = found->second;
        } else if (stream.ending == Ending::Open && stream.events() >= kLeastEventsToKeep) {
            peaks[id] = indexStream(reader, stream, progress, {}).digest.summary.peakLive;
        } else {
            unknown.push_back(id);
        }
    }
    peaks.merge(walkedPeaks(reader, unknown, Highest::Exact, progress));

    known.clear();
    for (const auto& [id, peak] : peaks) known[extentOf(id)] = peak;
    ArchiveWriter archive;
    archive(known);
    const auto head = entry.create();
    head->put(kSection, archive.bytes());
    entry.keep(*head, *entry.create());
    return peaks;
}

}  // namespace

Peaks peaksOf(const TraceReader& reader, const std::vector<StreamId>& streams, const Progress& progress) {
    uint64_t events = 0;
    for (const StreamId id : streams) events += reader.stream(id).events();
    const std::string_view started = property::text(reader.properties(), property::kStartedAt).value_or("");
    const CacheEntry entry(reader, fmt::format("peaks {}", started), events);
    return entry.isWorthKeeping() && entry.traceIsGrowing()
               ? peaksWhileGrowing(reader, streams, entry, progress)
               : walkedPeaks(reader, streams, Highest::OnlyAhead, progress);
}

}  // namespace heapscape::analysis
