#include "formats/export/csv.h"

#include "formats/text.h"

namespace heapscape::exporting {
namespace {

// A spreadsheet would run a cell that starts like a formula, even a quoted one.
std::string textCell(std::string_view text) {
    if (text.empty()) return {};
    std::string cell = text.find_first_of("=+-@") == text.find_first_not_of(' ') ? "\"'" : "\"";
    for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
    return cell + '"';
}

void appendCell(Output& out, std::optional<uint64_t> value) {
    if (value) {
        out.print(",{}", *value);
    } else {
        out.print(",");
    }
}

}  // namespace

std::string siteCells(const SourceLine& site) {
    return fmt::format("{},{},{}", textCell(site.function), textCell(site.file),
                       site.line == 0 ? "" : std::to_string(site.line));
}

void writeBlockHeading(Output& out, bool hasWeights) {
    out.print("address,size,usable,born_event,born_ns,thread,arena,pinned_bytes,function,file,line{}\n",
              hasWeights ? ",weight" : "");
}

void writeBlock(Output& out, const BlockRow& block) {
    out.print("{:#x},{}", raw(block.address), raw(block.size));
    for (const auto& value :
         {block.usable, block.bornEvent, block.bornNanoseconds, block.thread, block.arena, block.pinned}) {
        appendCell(out, value);
    }
    out.print(",{}", block.site);
    if (block.weight) appendCell(out, block.weight);
    out.print("\n");
}

void writeSeries(Output& out, const Series& series) {
    out.print("event,time_ns,{}\n", joined(series.columns, ","));
    for (const Series::Row& row : series.rows) {
        out.print("{}", raw(row.event));
        appendCell(out, series.hasClock ? std::optional(raw(row.time)) : std::nullopt);
        for (const auto& value : row.values) appendCell(out, value);
        out.print("\n");
    }
}

}  // namespace heapscape::exporting
