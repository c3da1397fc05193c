// A table that SQL can read, described without SQLite: its columns, and how to scan a range of its rows.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "analysis/sites/query.h"

namespace heapscape::analysis {

using SqlValue = std::variant<std::monostate, int64_t, double, std::string>;

class SqlCursor {
public:
    virtual ~SqlCursor() = default;
    // Moves to the first row, or the next; false after the last.
    virtual bool next() = 0;
    virtual SqlValue column(size_t index) const = 0;
    // Differs between rows, and is the same for a row in every scan.
    virtual uint64_t id() const = 0;
};

struct SqlTable {
    using Ranges = std::vector<Bounds<uint64_t>>;

    std::string name;
    std::vector<std::string> columns;  // like "size INTEGER"
    size_t keys = 0;                   // how many of the first columns a scan can be narrowed by
    // There is one range for each key. Rows outside the ranges may be returned too: SQLite checks again.
    std::function<std::unique_ptr<SqlCursor>(const Ranges&)> scan;
    double costOfScan = 0;  // of starting one, in rows
};

// Numbers too large for SQLite's integers become real numbers, not negative ones.
inline SqlValue sqlNumber(uint64_t number) {
    return number <= INT64_MAX ? SqlValue(static_cast<int64_t>(number))
                               : SqlValue(static_cast<double>(number));
}
// NULL for an id that is None, or an address that is 0.
template <typename Id>
SqlValue sqlId(Id id, Id none = {}) {
    return id == none ? SqlValue() : sqlNumber(raw(id));
}

template <typename Row>
struct SqlColumn {
    std::string declaration;
    std::function<SqlValue(const Row&)> read;
};

// A scan is a function that returns the next row, or null. A row has an id() as SqlCursor describes.
template <typename Row>
using SqlScan = std::function<const Row*()>;

template <typename Row>
SqlTable makeSqlTable(std::string name, size_t keys, std::vector<SqlColumn<Row>> columnList,
                      std::function<SqlScan<Row>(const SqlTable::Ranges&)> start) {
    using Columns = std::shared_ptr<const std::vector<SqlColumn<Row>>>;
    struct Cursor : SqlCursor {
        Cursor(Columns of, SqlScan<Row> rows) : columns(std::move(of)), scan(std::move(rows)) {}
        bool next() override { return (row = scan()) != nullptr; }
        SqlValue column(size_t index) const override { return (*columns)[index].read(*row); }
        uint64_t id() const override { return row->id(); }

        Columns columns;
        SqlScan<Row> scan;
        const Row* row = nullptr;
    };
    const Columns columns = std::make_shared<const std::vector<SqlColumn<Row>>>(std::move(columnList));
    SqlTable table{std::move(name), {}, keys, [columns, start](const SqlTable::Ranges& ranges) {
                       return std::make_unique<Cursor>(columns, start(ranges));
                   }};
    for (const SqlColumn<Row>& column : *columns) table.columns.push_back(column.declaration);
    return table;
}

// A scan over batches of rows. fill() appends the next batch, and returns false once there is no more.
template <typename Row>
SqlScan<Row> scanBatches(std::function<bool(std::vector<Row>&)> fill) {
    return [fill = std::move(fill), rows = std::vector<Row>(), next = size_t{0},
            more = true]() mutable -> const Row* {
        while (next == rows.size()) {
            if (!more) return nullptr;
            rows.clear();
            next = 0;
            more = fill(rows);
        }
        return &rows[next++];
    };
}

}  // namespace heapscape::analysis
