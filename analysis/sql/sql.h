// Runs SQL on a heap. The tables are virtual: rows are decoded as the query reads them, in a database
// that lives in memory and can open no file, so a query changes nothing.
#pragma once

#include "analysis/sql/table.h"

namespace heapscape::analysis {

class SqlOutput {
public:
    virtual ~SqlOutput() = default;
    // For each statement that has a result: begin, its rows, end.
    virtual void begin(const std::vector<std::string>& columns) = 0;
    virtual void row(const std::vector<SqlValue>& values) = 0;
    virtual void end() = 0;
};

// Throws Error for a query that is wrong.
void runSql(const std::vector<SqlTable>& tables, const std::string& statements, SqlOutput& output);

}  // namespace heapscape::analysis
