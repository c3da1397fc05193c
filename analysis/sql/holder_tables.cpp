#include "analysis/sites/holder_tree.h"
#include "analysis/sql/tables.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

using ScanCells = std::vector<SqlValue>;

struct ScanRow {
    uint64_t position;
    ScanCells cells;

    uint64_t id() const { return position; }
};

SqlValue textOrNull(const std::string& text) {
    return text.empty() ? SqlValue() : text;
}

// Each row begins with its scan's event and time. `cellsOf` gives the rest.
SqlTable scanTable(const Sites& sites, std::string name, std::vector<std::string> declarations,
                   const std::function<std::vector<ScanCells>(const HolderTree&)>& cellsOf) {
    declarations.insert(declarations.begin(), {"event INTEGER", "time_ns INTEGER"});
    std::vector<SqlColumn<ScanRow>> columns;
    for (const std::string& declaration : declarations)
        columns.push_back({declaration, [i = columns.size()](const ScanRow& row) { return row.cells[i]; }});
    const auto start = [&sites, cellsOf](const SqlTable::Ranges&) {
        const Heap& heap = sites.heap();
        return scanBatches<ScanRow>([&sites, cellsOf, times = heap.reader().pointerScans(heap.stream().id),
                                     next = size_t{0},
                                     position = uint64_t{0}](std::vector<ScanRow>& rows) mutable {
            if (next == times.size()) return false;
            const HolderTree holders(sites, times[next++]);
            for (ScanCells& cells : cellsOf(holders)) {
                cells.insert(cells.begin(),
                             {sqlNumber(raw(holders.scan().event)), sqlNumber(raw(holders.scan().time))});
                rows.push_back({position++, std::move(cells)});
            }
            return true;
        });
    };
    return makeSqlTable<ScanRow>(std::move(name), 0, std::move(columns), start);
}

std::vector<ScanCells> scanTotals(const HolderTree& holders) {
    const PointerScan& scan = holders.scan();
    return {{sqlNumber(scan.scanned.blocks), sqlNumber(raw(scan.scanned.bytes)),
             sqlNumber(scan.unreachable.blocks), sqlNumber(raw(scan.unreachable.bytes)),
             sqlNumber(raw(scan.unreadable))}};
}

std::vector<ScanCells> holderCells(const HolderTree& holders) {
    std::vector<ScanCells> rows;
    for (const HolderNode& holder : holders.scan().holders) {
        const std::vector<HolderId> path = holders.pathTo(static_cast<HolderId>(rows.size()));
        std::vector<std::string> contents;
        for (const std::string& bytes : holder.contents) contents.push_back(describeContents(bytes));
        rows.push_back({sqlNumber(rows.size()), sqlId(holder.parent, HolderId::None),
                        sqlNumber(raw(path.front())), std::string(nameOf(holder.role)), holder.name,
                        textOrNull(holder.module), holders.describe(path), sqlNumber(holder.own.blocks),
                        sqlNumber(raw(holder.own.bytes)), sqlNumber(holder.held.blocks),
                        sqlNumber(raw(holder.held.bytes)), sqlNumber(raw(holder.exclusive)),
                        sqlId(holder.stack), textOrNull(joined(contents, "\n"))});
    }
    return rows;
}

}  // namespace

std::vector<SqlTable> holderTables(const Sites& sites) {
    const auto siteCells = [&sites](const HolderTree& holders) {
        std::vector<ScanCells> rows;
        for (const HeldSite& held : holders.sites()) {
            const SourceLine line = sites.lineOf(sites.siteOf({held.caller, held.stack}));
            rows.push_back({sqlNumber(raw(held.root)), holders[held.root].name, line.function,
                            textOrNull(line.file), line.line == 0 ? SqlValue() : sqlNumber(line.line),
                            sqlId(held.stack), sqlNumber(held.blocks), sqlNumber(raw(held.bytes)),
                            sqlNumber(raw(held.margin))});
        }
        return rows;
    };
    return {
        scanTable(sites, "scans",
                  {"blocks INTEGER", "bytes INTEGER", "unreachable_blocks INTEGER",
                   "unreachable_bytes INTEGER", "unreadable_bytes INTEGER"},
                  scanTotals),
        scanTable(sites, "holders",
                  {"id INTEGER", "parent INTEGER", "root INTEGER", "role TEXT", "name TEXT", "module TEXT",
                   "path TEXT", "own_blocks INTEGER", "own_bytes INTEGER", "held_blocks INTEGER",
                   "held_bytes INTEGER", "exclusive_bytes INTEGER", "stack INTEGER", "contents TEXT"},
                  holderCells),
        scanTable(sites, "held_sites",
                  {"root INTEGER", "holder TEXT", "site TEXT", "file TEXT", "line INTEGER", "stack INTEGER",
                   "live_blocks INTEGER", "live_bytes INTEGER", "margin_bytes INTEGER"},
                  siteCells)};
}

}  // namespace heapscape::analysis
