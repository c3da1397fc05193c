// CSV, quoted as RFC 4180 has it, with one heading row and Unix line ends. What a trace cannot tell is an
// empty cell.
#pragma once

#include "formats/export/output.h"
#include "formats/export/tables.h"

namespace heapscape::exporting {

struct BlockRow {
    Address address{};
    Bytes size{};
    std::optional<uint64_t> usable{};
    std::optional<uint64_t> bornEvent{};
    std::optional<uint64_t> bornNanoseconds{};
    std::optional<uint64_t> thread{};
    std::optional<uint64_t> arena{};
    std::optional<uint64_t> pinned{};
    std::string_view site;             // from siteCells()
    std::optional<uint64_t> weight{};  // in a sample of regions: for how many blocks it stands
};

// The cells for a site, made once for all its blocks.
std::string siteCells(const SourceLine& site);

void writeBlockHeading(Output& out, bool hasWeights = false);
void writeBlock(Output& out, const BlockRow& block);
void writeSeries(Output& out, const Series& series);

}  // namespace heapscape::exporting
