#include "analysis/map/raster.h"

#include "analysis/map/layers.h"

namespace heapscape::map {
namespace {

double eventsPerColumn(const HeapMap& map, const RasterRequest& request) {
    const Viewport& view = request.view;
    return (map.time().eventAt(view.across, view.to) - map.time().eventAt(view.across, view.from)) /
           static_cast<double>(request.columns);
}

// Returns the instant at which each row was first used.
std::vector<EventNumber> fillUsed(const HeapMap& map, Raster& raster) {
    const OffsetRange shown = raster.rows.offsets();
    std::vector<EventNumber> since(raster.rows.count(), EventNumber{UINT64_MAX});
    AxisCursor axis(map.addresses());
    for (const FirstUse& use : map.zoom().firstUses) {
        const OffsetRange range = axis.offsetsOf(use.range);
        if (range.end <= shown.begin || range.begin >= shown.end) continue;
        const size_t last = raster.rows.rowAt(std::min(range.end, shown.end) - 1);
        for (size_t row = raster.rows.rowAt(std::max(range.begin, shown.begin)); row <= last; ++row) {
            since[row] = std::min(since[row], use.instant);
        }
    }
    for (size_t column = 0; column < raster.columns(); ++column) {
        const std::span<Cell> cells = raster.column(column);
        for (size_t row = 0; row < cells.size(); ++row)
            cells[row].used = since[row] <= raster.instants[column].event;
    }
    return since;
}

}  // namespace

std::optional<size_t> sharpLevel(const HeapMap& map, double eventsPerColumn) {
    const std::vector<Level>& levels = map.zoom().levels;
    for (size_t level = levels.size(); level-- > 0;) {
        if (static_cast<double>(levels[level].stride) <= std::max(eventsPerColumn, 1.0)) return level;
    }
    return std::nullopt;
}

Source sharpSource(const HeapMap& map, const RasterRequest& request) {
    const double bytesPerRow = request.view.height() / static_cast<double>(request.rows);
    if (request.classifier.needsBlocks() || 2 * bytesPerRow < kMapPage) return Source::Blocks;
    return sharpLevel(map, eventsPerColumn(map, request)) ? Source::Levels : Source::Pages;
}

Raster render(const HeapMap& map, const RasterRequest& request, Source source,
              const analysis::Progress& progress) {
    const Viewport& view = request.view;
    Raster raster;
    raster.view = view;
    raster.instants =
        map.time().instants(view.across, view.from, view.to, std::max<size_t>(request.columns, 1));
    raster.rows = Rows(view.offsets(), request.rows, source == Source::Blocks ? 1 : kMapPage);
    raster.cells.resize(raster.columns() * raster.rows.count());
    const Colouring colouring = request.classifier.colouring;
    if (source == Source::Blocks || colouring == Colouring::Residency) raster.colouring = colouring;
    if (map.addresses().size() == 0) return raster;

    if (source == Source::Blocks) {
        fillFromBlocks(map, request.classifier, raster, progress);
    } else if (source == Source::Pages) {
        fillFromPages(map, raster, progress);
    } else {
        fillFromLevel(map, sharpLevel(map, eventsPerColumn(map, request)).value_or(0), raster, progress);
    }
    const std::vector<EventNumber> firstUses = fillUsed(map, raster);
    if (map.hasResidency()) fillResidency(map, firstUses, raster, progress);
    if (!map.heap().summary().sample.isWhole()) fillUnsampled(map, raster);
    return raster;
}

}  // namespace heapscape::map
