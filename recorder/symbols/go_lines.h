// Names Go code from the table that the Go runtime keeps for its own tracebacks, and that stripping leaves.
// It reads the layout of Go 1.18 and later. Any bytes are safe here.
//
// Within an inlined call it gives that call's line, under the name of the function that holds it.
#pragma once

#include "recorder/symbols/module_file.h"

namespace heapscape::recorder {

class GoLines {
public:
    // It must not outlive the file.
    explicit GoLines(const ModuleFile& file);

    std::optional<SourceLine> lineAt(uint64_t offset) const;

private:
    // The parts of the table, in the order in which its header lists them.
    enum Part : uint8_t { kNames, kUnits, kFiles, kValues, kFunctions };

    template <typename Number>
    Number numberAt(uint64_t place) const;
    uint64_t placeOf(Part part) const;
    std::string_view textAt(uint64_t place) const;
    uint32_t entryOf(uint64_t index) const;
    uint64_t functionAt(uint64_t index) const;
    std::string_view nameOf(uint64_t function) const;
    std::optional<uint32_t> valueAt(uint32_t table, uint64_t distance) const;

    std::span<const uint8_t> table_;
    uint64_t functions_ = 0;
    std::optional<uint64_t> text_;  // what the functions' entries count from
};

}  // namespace heapscape::recorder
