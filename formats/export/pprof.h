// A pprof heap profile. Every profile has the same sample types, and frames are offsets into a module
// with its build id, so that profiles from many hosts merge.
#pragma once

#include "formats/export/output.h"
#include "formats/export/tables.h"

namespace heapscape::exporting {

struct HeapProfile {
    StackTable allocated;
    StackTable live;
    StackTable pinned;
    std::string executable;
    std::optional<uint64_t> unixNanoseconds;
    Nanoseconds duration{};
    std::vector<std::string> comments;
};

void writePprof(Output& out, const Stacks& stacks, const HeapProfile& profile);

}  // namespace heapscape::exporting
