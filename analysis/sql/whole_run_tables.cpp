#include "analysis/history/site_trends.h"
#include "analysis/sites/resident_sites.h"
#include "analysis/sql/tables.h"

namespace heapscape::analysis {
namespace {

using Cells = std::vector<SqlValue>;
using CellsOfPoint = std::function<std::vector<Cells>(const HistoryPoint&)>;

struct PointRow {
    uint64_t position;
    Cells cells;

    uint64_t id() const { return position; }
};

SqlValue amountIf(bool isKnown, Bytes amount) {
    return isKnown ? sqlNumber(raw(amount)) : SqlValue();
}

// Each row begins with its point's event and time. `cellsOf` gives the rest.
SqlTable pointTable(const Heap& heap, std::string name, std::vector<std::string> declarations,
                    const CellsOfPoint& cellsOf) {
    declarations.insert(declarations.begin(), {"event INTEGER", "time_ns INTEGER"});
    std::vector<SqlColumn<PointRow>> columns;
    for (const std::string& declaration : declarations)
        columns.push_back({declaration, [i = columns.size()](const PointRow& row) { return row.cells[i]; }});
    const auto fill = [&heap, cellsOf](std::vector<PointRow>& rows) {
        for (const HistoryPoint& point : heap.reader().history(heap.stream().id)) {
            for (Cells& cells : cellsOf(point)) {
                cells.insert(cells.begin(), {sqlNumber(raw(point.event)), sqlNumber(raw(point.time))});
                rows.push_back({rows.size(), std::move(cells)});
            }
        }
        return false;
    };
    return makeSqlTable<PointRow>(std::move(name), 0, std::move(columns),
                                  [fill](const SqlTable::Ranges&) { return scanBatches<PointRow>(fill); });
}

// site, file, line and stack, and then the figures.
Cells siteCells(const Sites& sites, Origin origin, const Cells& figures) {
    const SiteId site = sites.siteOf(origin);
    const SourceLine line = site.frame == FrameId::None ? SourceLine{} : sites.lineOf(site);
    Cells cells{line.function.empty() ? SqlValue() : line.function,
                line.file.empty() ? SqlValue() : line.file,
                line.line == 0 ? SqlValue() : sqlNumber(line.line), sqlId(origin.stack)};
    cells.insert(cells.end(), figures.begin(), figures.end());
    return cells;
}

std::vector<Cells> totalCells(const HistoryPoint& point) {
    const HistoryPoint::Split split = point.split.value_or(HistoryPoint::Split{});
    const auto part = [&](Bytes amount) { return amountIf(point.split.has_value(), amount); };
    return {{sqlNumber(raw(point.live)), sqlNumber(point.blocks),
             amountIf(point.peak.resident != Bytes{}, point.peak.resident), part(split.total),
             part(split.live), part(split.padding), part(split.holes), part(split.retained),
             amountIf(split.metadata.has_value(), split.metadata.value_or(Bytes{})),
             part(split.outsideMalloc)}};
}

}  // namespace

std::vector<SqlTable> wholeRunTables(const Sites& sites) {
    const Heap& heap = sites.heap();
    const auto groups = [&heap](const HistoryPoint& point) {
        const bool byArena = heap.summary().grouping == Grouping::ByArena;
        std::vector<Cells> rows;
        for (const HistoryPoint::Group& group : point.groups) {
            const SqlValue id = sqlId(GroupId{group.id}, GroupId::None);
            rows.push_back({byArena ? id : SqlValue(), byArena ? SqlValue() : id, sqlNumber(raw(group.live)),
                            amountIf(point.split.has_value(), group.resident)});
        }
        return rows;
    };
    const auto blocks = [&sites](const HistoryPoint& point) {
        std::vector<Cells> rows;
        for (const SiteCost& each : sitesAt(sites, point)) {
            rows.push_back(
                siteCells(sites, each.heaviest,
                          {sqlNumber(raw(wholeBytes(each.cost.bytes))), sqlNumber(wholeBlocks(each.cost)),
                           sqlNumber(raw(wholeBytes(each.margin)))}));
        }
        return rows;
    };
    const auto mappings = [&sites](const HistoryPoint& point) {
        std::vector<Cells> rows;
        for (const HistoryPoint::Mappings& row : point.mappings) {
            rows.push_back(siteCells(sites, {row.caller, row.stack},
                                     {std::string(nameOf(row.kind)), sqlNumber(row.count),
                                      sqlNumber(raw(row.mapped)), sqlNumber(raw(row.resident))}));
        }
        return rows;
    };
    return {pointTable(heap, "history",
                       {"live_bytes INTEGER", "live_blocks INTEGER", "peak_resident_bytes INTEGER",
                        "total INTEGER", "live INTEGER", "padding INTEGER", "holes INTEGER",
                        "retained INTEGER", "metadata INTEGER", "outside_malloc INTEGER"},
                       totalCells),
            pointTable(heap, "history_arenas",
                       {"arena INTEGER", "thread INTEGER", "live_bytes INTEGER", "resident_bytes INTEGER"},
                       groups),
            pointTable(heap, "history_sites",
                       {"site TEXT", "file TEXT", "line INTEGER", "stack INTEGER", "live_bytes INTEGER",
                        "live_blocks INTEGER", "margin_bytes INTEGER"},
                       blocks),
            pointTable(heap, "history_mappings",
                       {"site TEXT", "file TEXT", "line INTEGER", "stack INTEGER", "kind TEXT",
                        "mappings INTEGER", "mapped_bytes INTEGER", "resident_bytes INTEGER"},
                       mappings)};
}

}  // namespace heapscape::analysis
