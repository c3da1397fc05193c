#include "analysis/compare/traces.h"

#include <fmt/format.h>

#include "analysis/compare/site_changes.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/heap/open.h"
#include "analysis/heap/sampling.h"
#include "analysis/sites/layout_costs.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

void addMappingCalls(const Heap& heap, Figures& figures) {
    if (!heap.seesSystemCalls()) return;
    GroupTotals all;
    for (const GroupSeries& group : heap.timeline().groups) {
        if (group.points.empty()) continue;
        all.maps += group.points.back().totals.maps;
        all.unmaps += group.points.back().totals.unmaps;
        all.purges += group.points.back().totals.purges;
    }
    figures.add(Metric::MmapCalls, static_cast<double>(all.maps));
    figures.add(Metric::MunmapCalls, static_cast<double>(all.unmaps));
    figures.add(Metric::MadviseCalls, static_cast<double>(all.purges));
}

void addMarginsOfSample(const Heap& heap, Figures& figures, const Progress& progress) {
    figures.setMargin(Metric::PeakLive, heap.census(heap.summary().peakLiveAt, progress)->liveMargin);
    figures.setMargin(Metric::EndLive, heap.census(heap.summary().end, progress)->liveMargin);
    const SplitPoint* peak = largestHeap(heap);
    if (peak == nullptr) return;
    const SplitMargins& margins = peak->split.margins;
    figures.setMargin(Metric::Live, margins.live);
    figures.setMargin(Metric::Padding, margins.padding);
    figures.setMargin(Metric::Holes, margins.holes);
    figures.setMargin(Metric::Retained, margins.retained);
    figures.setMargin(Metric::Metadata, margins.metadata);
    for (const Metric metric : {Metric::OutsideMalloc, Metric::PeakResident, Metric::MeanResident})
        figures.setMargin(metric, margins.outsideMalloc);
    figures.setMargin(Metric::EndResident, heap.timeline().splits.back().split.margins.outsideMalloc);
}

Row rowOf(const Sites& sites, const Progress& progress) {
    const Heap& heap = sites.heap();
    Row row{heap.reader().path(), heap.reader().path(), {}, layoutFigures(sites, progress)};
    row.figures.add(timelineFigures(heap));
    row.figures.add(processFigures(heap));
    if (const auto peak = TreeSizes(heap.reader(), progress).peak())
        row.figures.add(Metric::TreePeak, peak->bytes);
    if (!heap.summary().sample.isWhole()) addMarginsOfSample(heap, row.figures, progress);
    row.isPartial = heap.unreadableEvents() != 0;
    return row;
}

}  // namespace

const SplitPoint* largestHeap(const Heap& heap) {
    const std::vector<SplitPoint>& splits = heap.timeline().splits;
    const auto lower = [](const SplitPoint& a, const SplitPoint& b) {
        return a.split.heap() < b.split.heap();
    };
    return splits.empty() ? nullptr : &*std::max_element(splits.begin(), splits.end(), lower);
}

Figures timelineFigures(const Heap& heap) {
    Figures figures;
    if (!heap.knowsParts()) return figures;
    Readings readings;
    for (const SplitPoint& point : heap.timeline().splits) readings.push_back({point.at, point.split.heap()});
    addResidency(readings, figures);
    if (const SplitPoint* peak = largestHeap(heap)) {
        if (peak->split.metadata) figures.add(Metric::Metadata, *peak->split.metadata);
        figures.add(Metric::OutsideMalloc, peak->split.outsideMalloc);
    }
    addMappingCalls(heap, figures);
    if (heap.summary().sample.isWhole() && !heap.isInspection())
        figures.add(Metric::Allocations, static_cast<double>(heap.summary().allocations));
    figures.add(Metric::PeakLive, heap.summary().peakLive);
    if (!heap.timeline().live.empty()) figures.add(Metric::EndLive, heap.timeline().live.back().live);
    return figures;
}

Figures processFigures(const Heap& heap, Span span) {
    const ImageSizes sizes = readImageSizes(heap.reader(), heap.stream());
    std::optional<Bytes> peak;
    std::optional<Bytes> last;
    const auto see = [&](Instant at, Bytes anonymous) {
        if (at < span.from || at > span.to) return;
        peak = std::max<std::optional<Bytes>>(peak, anonymous + sharedMemoryAt(sizes, at.time));
        last = anonymous;
    };
    // A window's first mark may be from before it, and so may that of any span.
    bool isFirstMark = heap.stream().beginning == Beginning::Baseline || span.from > heap.summary().begin;
    heap.visitNotes(std::min(span.to, heap.summary().end), [&](const Note& note) {
        const Instant at{note.event, note.time};
        if (note.kind == NoteKind::HighWater && at >= span.from && !std::exchange(isFirstMark, false))
            see(at, note.size);
        return true;
    });
    for (const KernelPoint& point : heap.timeline().kernel) see(point.at, point.anonymous);
    for (const SplitPoint& point : heap.timeline().splits) see(point.at, point.split.total);
    Figures figures;
    if (!peak || sizes.isDamaged) return figures;
    const Bytes end = last.value() + sharedMemoryAt(sizes, span.to.time);
    figures.add(Metric::ProcessPeak, std::max(*peak, end));
    figures.add(Metric::ProcessEnd, end);
    return figures;
}

std::map<std::string, FunctionCost> byFunction(const Sites& sites, const Answer& answer) {
    std::map<std::string, FunctionCost> costs;
    for (const SiteCost& site : bySite(sites, answer)) {
        FunctionCost& function = costs[sites.lineOf(site.site).function];
        function.cost += site.cost;
        function.estimated = function.estimated || site.estimated;
    }
    return costs;
}

Figures layoutFigures(const Sites& sites, const Progress& progress) {
    const Heap& heap = sites.heap();
    const Summary& summary = heap.summary();
    Figures figures;
    if (!heap.knowsParts()) return figures;
    if (const SplitPoint* peak = largestHeap(heap)) {
        figures.add(Metric::Live, peak->split.live);
        figures.add(Metric::Padding, peak->split.padding);
        figures.add(Metric::Holes, peak->split.holes);
        figures.add(Metric::Retained, peak->split.retained);
    }
    if (property::text(heap.stream().properties, property::kAddresses) == "stand-in" ||
        !summary.sample.isWhole() || heap.isInspection())
        return figures;
    const Instant fullest = std::max(summary.peakLiveAt, summary.begin);
    const uint64_t shared =
        summary.threads < 2 ? 0 : sharedCacheLines(heap.census(fullest, progress)->blocks);
    figures.add(Metric::SharedCacheLines, static_cast<double>(shared));
    const Locality locality =
        measureLocality(sites, summary.begin.event, summary.end.event, progress).overall;
    if (locality.pairs != 0)
        figures.add(Metric::Locality,
                    static_cast<double>(locality.withinPage) / static_cast<double>(locality.pairs));
    return figures;
}

Comparison compareTraces(const Sites& first, const Sites& second, const Progress& progress) {
    const auto describeHeap = [](const Heap& heap) {
        const std::string& allocator = heap.stream().allocator;
        return describeStream(heap.reader(), heap.stream().id) +
               (allocator.empty() ? "" : " on " + printable(allocator));
    };
    Comparison comparison{
        fmt::format("{} against {}", describeHeap(second.heap()), describeHeap(first.heap()))};
    for (const Sites* sites : {&first, &second}) {
        comparison.rows.push_back(rowOf(*sites, progress));
        if (const auto sentences = describeSample(sites->heap().summary().sample))
            comparison.note(printable(comparison.rows.back().label) + ": " + *sentences);
        for (const std::string& warning : sites->heap().warnings())
            comparison.note(printable(comparison.rows.back().label) + ": " + warning);
    }
    if (first.heap().reader().streams().size() > 1 || second.heap().reader().streams().size() > 1)
        comparison.note(
            "One heap of each trace is compared. Only tree_peak_bytes is of all their processes.");
    if (first.heap().isInspection() || second.heap().isInspection())
        comparison.note("The peak of an inspection is only the highest that was seen.");
    // A kind of block and a line of code are not to be compared.
    if (first.heap().isInspection() == second.heap().isInspection() && first.heap().knowsParts() &&
        second.heap().knowsParts())
        comparison.sites = changedSites(first, second, progress);
    comparison.note(first.heap().summary().sample.isWhole() && second.heap().summary().sample.isWhole()
                        ? "Each trace is one run, so these differences have no interval."
                        : "Each trace is one run, so the intervals allow only for the sampling of regions.");
    return comparison;
}

}  // namespace heapscape::analysis
