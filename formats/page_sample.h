// Which of a process's anonymous pages were resident, as read from outside while it ran.
// Every list is sorted by address, and its ranges are page-aligned and do not overlap.
#pragma once

#include <optional>
#include <vector>

#include "formats/types.h"

namespace heapscape {

// The values are stored in traces: add at the end.
enum class MappingKind : uint8_t {
    Anonymous,
    Break,     // [heap], which brk grows
    Stack,     // the main thread's; other threads' stacks are Anonymous
    FileData,  // a private, writable mapping of a file
};

struct Mapping {
    AddressRange range;
    MappingKind kind = MappingKind::Anonymous;

    bool operator==(const Mapping&) const = default;
};

struct PageSampleInfo {
    // The walk began at `event` and ended at `endEvent`; they are equal when the process stood still.
    EventNumber event{};
    EventNumber endEvent{};
    Nanoseconds time{};
    Bytes anonymous{};  // the kernel's total, which includes lazily freed and huge pages
    Bytes swapped{};
    std::optional<Bytes> lazilyFreed{};
    std::optional<Bytes> huge{};

    bool operator==(const PageSampleInfo&) const = default;
};

struct PageSample {
    PageSampleInfo info;
    std::vector<Mapping> mappings;  // the private ones that can hold anonymous pages
    std::vector<AddressRange> resident;
    std::vector<AddressRange> swapped;

    bool operator==(const PageSample&) const = default;
};

}  // namespace heapscape
