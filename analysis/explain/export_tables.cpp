#include "analysis/explain/export_tables.h"

#include <cmath>
#include <set>

namespace heapscape::analysis {
namespace {

using exporting::MassifPoint;

// Rounds a running sum, so that the errors of its terms do not pile up.
class Rounder {
public:
    uint64_t operator()(double term) {
        exact_ += term;
        const auto rounded = static_cast<uint64_t>(std::clamp(std::round(exact_), 0.0L, 0x1p63L));
        return rounded > rounded_ ? rounded - std::exchange(rounded_, rounded) : 0;
    }

private:
    long double exact_ = 0;
    uint64_t rounded_ = 0;
};

std::vector<FrameId> framesOf(const Stacks& stacks, Origin origin) {
    std::vector<FrameId> frames = stacks.framesOf(origin.stack);
    const bool whole = !frames.empty() && !stacks.isCutShort(origin.stack);
    if (frames.empty() && origin.caller != FrameId::None) frames.push_back(origin.caller);
    if (!whole) frames.push_back(FrameId::None);
    return frames;
}

Bytes padding(Bytes live, Bytes usable) {
    return std::max(usable, live) - live;
}

}  // namespace

exporting::StackTable stackTable(const Stacks& stacks, const Answer& answer) {
    exporting::StackTable table;
    Rounder bytes;
    Rounder blocks;
    for (const OriginCost& row : answer.origins) {
        table.push_back({framesOf(stacks, row.origin), bytes(row.cost.bytes), blocks(row.cost.blocks)});
    }
    return table;
}

exporting::Series seriesUpTo(const Heap& heap, Instant at, const Progress& progress) {
    exporting::Series series{.columns = {}, .rows = {}, .hasClock = heap.hasClock()};
    std::map<Instant, std::vector<std::optional<uint64_t>>> rows;
    const auto addColumn = [&](const char* name, const auto& points, auto valueOf) {
        series.columns.emplace_back(name);
        for (const auto& point : points) {
            if (point.at > at) break;
            rows[point.at].resize(series.columns.size());
            rows[point.at].back() = valueOf(point);
        }
    };
    const Timeline& timeline = heap.timeline();
    // The series ends at the instant itself, which seldom is one of the timeline's points.
    std::vector<LivePoint> live = timeline.live;
    std::erase_if(live, [&](const auto& point) { return point.at > at; });
    if (live.empty() || live.back().at.event != at.event) {
        const auto state = heap.census(at, progress);
        live.push_back({.at = at, .live = state->live, .blocks = state->liveBlocks});
    }
    addColumn("live_bytes", live, [](auto& point) { return raw(point.live); });
    addColumn("highest_live_bytes", timeline.live, [](auto& point) { return raw(point.highest); });
    addColumn("live_blocks", live, [](auto& point) { return point.blocks; });
    const bool isSample = !heap.summary().sample.isWhole();
    if (!heap.isInspection())
        addColumn(isSample ? "sampled_allocations" : "allocations", timeline.live,
                  [](auto& point) { return point.allocations; });
    addColumn("anonymous_bytes", timeline.kernel, [](auto& point) { return raw(point.anonymous); });
    addColumn("swapped_bytes", timeline.kernel, [](auto& point) { return raw(point.swapped); });
    using Split = ResidentSplit;
    const auto addPart = [&](const char* name, Bytes Split::*part) {
        addColumn(name, timeline.splits, [&](auto& point) {
            return heap.knowsParts() || part == &Split::total ? std::optional(raw(point.split.*part))
                                                              : std::nullopt;
        });
    };
    addPart("resident_total", &Split::total);
    addPart("resident_live", &Split::live);
    addPart("resident_padding", &Split::padding);
    addPart("resident_holes", &Split::holes);
    addPart("resident_retained", &Split::retained);
    addColumn("resident_metadata", timeline.splits, [](auto& point) {
        return point.split.metadata ? std::optional(raw(*point.split.metadata)) : std::nullopt;
    });
    addPart("resident_outside_malloc", &Split::outsideMalloc);
    const auto addMargin = [&](const char* name, Bytes SplitMargins::*part) {
        if (isSample)
            addColumn(name, timeline.splits, [&](auto& point) { return raw(point.split.margins.*part); });
    };
    addMargin("resident_live_margin", &SplitMargins::live);
    addMargin("resident_padding_margin", &SplitMargins::padding);
    addMargin("resident_holes_margin", &SplitMargins::holes);
    addMargin("resident_retained_margin", &SplitMargins::retained);
    addMargin("resident_outside_malloc_margin", &SplitMargins::outsideMalloc);
    for (auto& [instant, values] : rows) {
        values.resize(series.columns.size());
        series.rows.push_back({instant.event, instant.time, std::move(values)});
    }
    return series;
}

std::vector<MassifPoint> massifPoints(const Sites& sites, Instant at, const Progress& progress) {
    const Heap& heap = sites.heap();
    std::map<EventNumber, MassifPoint> byEvent;
    const std::vector<LivePoint>& points = heap.timeline().live;
    const auto count =
        static_cast<size_t>(std::ranges::count_if(points, [&](auto& point) { return point.at < at; }));
    const size_t plain = std::min(count, exporting::kMassifPoints - 2);
    for (size_t i = 0; i < plain; ++i) {
        const LivePoint& point = points[i * count / plain];
        byEvent[point.at.event] = {point.at.event, point.at.time, point.live,
                                   padding(point.live, point.usable)};
    }
    const Instant peak = heap.summary().peakLiveAt;
    for (const Instant detailed : std::set{std::min(peak, at), at}) {
        const auto state = heap.census(detailed, progress);
        byEvent[detailed.event] = {detailed.event,
                                   detailed.time,
                                   state->live,
                                   padding(state->live, state->usable),
                                   stackTable(heap.stacks(), ask(sites, {.to = detailed}, progress)),
                                   detailed.event == peak.event};
    }
    std::vector<MassifPoint> chosen;
    for (auto& [event, point] : byEvent) chosen.push_back(std::move(point));
    return chosen;
}

}  // namespace heapscape::analysis
