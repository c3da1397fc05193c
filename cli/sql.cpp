#include "analysis/sql/sql.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "analysis/base/text_page.h"
#include "analysis/explain/report.h"
#include "analysis/sql/tables.h"
#include "cli/subcommands.h"
#include "cli/trace_options.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

using analysis::SqlValue;

std::string spell(const SqlValue& value, const char* null, std::string (*quote)(std::string_view)) {
    if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
    if (const auto* real = std::get_if<double>(&value))
        return std::isfinite(*real) ? fmt::to_string(*real) : null;
    if (const auto* text = std::get_if<std::string>(&value)) return quote(*text);
    return null;
}

std::string plainText(std::string_view text) {
    return printable(text);
}

// A spreadsheet would take text that starts with one of =+-@ for a formula.
std::string csvText(std::string_view text) {
    std::string quoted = text.find_first_of("=+-@") == 0 ? "\"'" : "\"";
    for (const char c : printable(text)) quoted.append(c == '"' ? 2 : 1, c);
    return quoted + '"';
}

// Aligns a page of rows at a time, so that a long result needs no more memory than a short one.
class TableOutput : public analysis::SqlOutput {
public:
    explicit TableOutput(TerminalProgress& progress) : progress_(progress) {}

    void begin(const std::vector<std::string>& columns) override {
        rows_.assign(1, {});
        for (const std::string& name : columns) rows_[0].push_back(printable(name));
        alignment_.assign(columns.size(), 'r');
    }
    void row(const std::vector<SqlValue>& values) override {
        analysis::TextRow& cells = rows_.emplace_back();
        for (const SqlValue& value : values) {
            if (std::holds_alternative<std::string>(value)) alignment_[cells.size()] = 'l';
            cells.push_back(spell(value, "NULL", plainText));
        }
        if (rows_.size() == kPageRows) end();
    }
    void end() override {
        progress_.wipe();
        fmt::print("{}", analysis::TextPage().columns(alignment_, rows_, "").text());
        rows_.clear();
    }

private:
    static constexpr size_t kPageRows = 10'000;

    TerminalProgress& progress_;
    std::vector<analysis::TextRow> rows_;
    std::string alignment_;
};

class CsvOutput : public analysis::SqlOutput {
public:
    explicit CsvOutput(TerminalProgress& progress) : progress_(progress) {}

    void begin(const std::vector<std::string>& columns) override { row({columns.begin(), columns.end()}); }
    void row(const std::vector<SqlValue>& values) override {
        progress_.wipe();
        for (size_t i = 0; i < values.size(); ++i)
            fmt::print("{}{}", spell(values[i], "", csvText), i + 1 < values.size() ? ',' : '\n');
    }
    void end() override {}

private:
    TerminalProgress& progress_;
};

// A parser keeps one value for a key, so a repeated name becomes "size:1", "size:2".
std::vector<std::string> distinctKeys(const std::vector<std::string>& columns) {
    std::set<std::string> taken;
    for (const std::string& name : columns) taken.insert(analysis::jsonText(name));
    std::vector<std::string> keys;
    for (const std::string& name : columns) {
        std::string key = analysis::jsonText(name);
        if (std::find(keys.begin(), keys.end(), key) != keys.end()) {
            for (size_t repeat = 1; !taken.insert(key).second; ++repeat)
                key = analysis::jsonText(fmt::format("{}:{}", name, repeat));
        }
        keys.push_back(std::move(key));
    }
    return keys;
}

class JsonOutput : public analysis::SqlOutput {
public:
    explicit JsonOutput(TerminalProgress& progress) : progress_(progress) {}

    void begin(const std::vector<std::string>& columns) override {
        keys_ = distinctKeys(columns);
        rows_ = 0;
    }
    void row(const std::vector<SqlValue>& values) override {
        progress_.wipe();
        std::string line = rows_++ == 0 ? "[{" : ",{";
        for (size_t i = 0; i < values.size(); ++i)
            line += (i == 0 ? "" : ", ") + keys_[i] + ": " + spell(values[i], "null", analysis::jsonText);
        fmt::print("{}}}\n", line);
    }
    void end() override { fmt::print("{}\n", rows_ == 0 ? "[]" : "]"); }

private:
    TerminalProgress& progress_;
    std::vector<std::string> keys_;
    uint64_t rows_ = 0;
};

struct Options {
    std::string file;
    std::string query;
    TraceOptions trace;
    bool csv = false;
    bool json = false;
};

int sql(const Options& options) {
    if (options.csv && options.json)
        throw Error("--csv and --json", "only one can be printed", "leave the other out");
    if (options.query.find_first_not_of(" \t\n;") == std::string::npos)
        throw Error("the query", "it is empty", "try 'select * from timeline'");
    TerminalProgress progress;
    const analysis::Heap heap = options.trace.open(options.file, progress);
    const analysis::Sites sites(heap, options.trace.skipFrames);
    std::optional<analysis::TreeHeaps> tree;
    std::vector<analysis::SqlTable> tables;
    if (options.trace.tree) {
        tables = treeTables(tree.emplace(sites, options.trace.at, progress), progress);
    } else {
        tables = historyTables(sites, heap.resolve(options.trace.at), progress);
        std::ranges::move(summaryTables(heap, progress), std::back_inserter(tables));
        std::ranges::move(wholeRunTables(sites), std::back_inserter(tables));
        std::ranges::move(holderTables(sites), std::back_inserter(tables));
    }
    std::ranges::move(traceTables(sites, progress), std::back_inserter(tables));
    sayWarnings(heap, tree);
    if (!heap.summary().sample.isWhole())
        say("note: blocks and live_blocks list what was seen, so total them as sum(weight) or sum(size * "
            "weight)");

    std::unique_ptr<analysis::SqlOutput> output = std::make_unique<TableOutput>(progress);
    if (options.csv) output = std::make_unique<CsvOutput>(progress);
    if (options.json) output = std::make_unique<JsonOutput>(progress);
    runSql(tables, options.query, *output);
    return kSuccess;
}

}  // namespace

void declareSql(Command& command) {
    const auto options = std::make_shared<Options>();
    command.describe(
        "Query a trace's events, blocks, stacks and samples in SQL",
        "heapscape sql app.heapscape 'select op, count(*) from events group by op'\n"
        "heapscape sql app.heapscape --at peak 'select size, sum(pinned) from live_blocks group by 1'\n"
        "heapscape sql app.heapscape 'pragma table_info(blocks)'");
    command.argument("FILE", options->file, "The trace");
    command.argument("QUERY", options->query,
                     "SQLite's SQL, over events, blocks, live_blocks, notes, stacks, frames, threads, "
                     "samples, timeline, arena_timeline, size_class_timeline, processes and tree_timeline");
    command.flag("--csv", options->csv, "Print CSV instead of columns");
    command.flag("--json", options->json, "Print a JSON array of objects instead of columns");
    options->trace.declareInstant(command);
    options->trace.declareProcess(command);
    options->trace.declareTree(command, "Put all processes in each table, with a column pid");
    options->trace.declareSites(command);
    command.action([options] { return sql(*options); });
}

}  // namespace heapscape::cli
