// What a rolling window remembers of the events that it has dropped: a point now and then, with the heap's
// totals and its largest parts. The points of a stream are in order of both time and event.
//
// Amounts are of the whole heap: where stacks or regions were sampled, they have been scaled up.
#pragma once

#include <optional>
#include <vector>

#include "formats/note_kind.h"
#include "formats/types.h"

namespace heapscape {

struct HistoryPoint {
    // Anonymous resident memory, in the parts that docs/report.md defines. They add up to the total.
    struct Split {
        Bytes total{};
        Bytes live{};
        Bytes padding{};
        Bytes holes{};
        Bytes retained{};
        std::optional<Bytes> metadata{};
        Bytes outsideMalloc{};

        bool operator==(const Split&) const = default;
    };
    // An arena, or a thread where the allocator has no arenas.
    struct Group {
        uint32_t id = 0;  // UINT32_MAX for the blocks of none
        Bytes live{};
        Bytes resident{};  // 0 without a split

        bool operator==(const Group&) const = default;
    };
    // Live blocks by where they came from. They add up to `live`: the lightest stacks of a caller are counted
    // under one of them, and the lightest callers under none.
    struct Source {
        FrameId caller = FrameId::None;
        StackId stack = StackId::None;
        Bytes bytes{};
        uint64_t blocks = 0;
        Bytes deviation{};  // the standard error of `bytes`; 0 if exact

        bool operator==(const Source&) const = default;
    };
    // The program's own mappings of one kind, from one stack.
    struct Mappings {
        FrameId caller = FrameId::None;
        StackId stack = StackId::None;
        OwnMappingKind kind = OwnMappingKind::Private;
        uint64_t count = 0;
        Bytes mapped{};
        Bytes resident{};

        bool operator==(const Mappings&) const = default;
    };
    struct Peak {
        Bytes resident{};
        Nanoseconds time{};

        bool operator==(const Peak&) const = default;
    };

    Nanoseconds time{};
    EventNumber event{};
    Bytes live{};
    uint64_t blocks = 0;
    Peak peak{};  // of anonymous memory, from this point to the next or to the window; 0 if it was never read
    std::optional<Split> split{};
    std::vector<Group> groups{};  // only the largest
    std::vector<Source> sources{};
    std::vector<Mappings> mappings{};  // the lightest of each kind under no caller; empty without a split

    bool operator==(const HistoryPoint&) const = default;
};

using History = std::vector<HistoryPoint>;

// Points are named by their time.
struct HistoryChange {
    History stored;  // new, or in place of an old one
    std::vector<Nanoseconds> dropped;
};

}  // namespace heapscape
