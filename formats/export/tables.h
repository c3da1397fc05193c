// The plain tables that the writers take. They know nothing of how analysis fills them.
// Text in them is as the trace has it: each writer makes it safe for its own format.
#pragma once

#include <optional>

#include "formats/note.h"
#include "formats/stacks.h"

namespace heapscape::exporting {

// Blocks from one call stack.
struct StackRow {
    // Innermost first, and never empty. It ends in FrameId::None where the outer frames are unknown.
    std::vector<FrameId> frames;
    uint64_t bytes = 0;
    uint64_t blocks = 0;
};
using StackTable = std::vector<StackRow>;

// Figures over time. A row has values only for what was measured at its instant.
struct Series {
    struct Row {
        EventNumber event{};
        Nanoseconds time{};
        std::vector<std::optional<uint64_t>> values;  // by column
    };

    std::vector<std::string> columns;
    std::vector<Row> rows;  // in order of events
    bool hasClock = false;
};

// The words of a command line, as one line that is safe to print.
std::string commandLine(const StreamInfo& stream);
// " (scaled from a sample of one region in 16)"; empty unless the stream is such a sample.
std::string sampleSuffix(const StreamInfo& stream);
// The last part of the program's path; "program" if that is unknown.
std::string programName(const StreamInfo& stream);

}  // namespace heapscape::exporting
