// A stream is one heap's history: that of a process image (a pid between two execs), or of a pool
// that such an image reports through the public probe header. A trace holds any number of streams.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/types.h"

namespace heapscape {

// The values of these enums are stored in traces: add at the end.
enum class Beginning : uint8_t {
    Empty,     // with the process: nothing was live before
    Forked,    // with the blocks of the parent stream; see ForkPoint
    Baseline,  // with stored live blocks, because older events were dropped
    MidRun,    // blocks from before the first event are unknown
};

enum class Ending : uint8_t {
    Open,    // still being written, or its writer died
    Exited,  // also an import that was read to its end
    Execed,
    CutOff,   // the process was killed or crashed, or an import ended in mid-line
    Stopped,  // the recording ended while the process ran on
};

enum class StackMode : uint8_t { None, Sampled, All };

// Other threads keep allocating during a fork, so the moment of the copy is known only to lie between
// two instants. The child inherits the blocks that are live from `begin` right through to `end`.
struct ForkPoint {
    EventNumber begin{};
    EventNumber end{};

    bool operator==(const ForkPoint&) const = default;
};

// Open-ended facts, as exact bytes. formats/properties.h names the keys.
using Properties = std::map<std::string, std::string, std::less<>>;

struct StreamInfo {
    StreamId id = StreamId::None;
    int64_t pid = 0;
    StreamId parent = StreamId::None;  // the image that forked or exec'ed this one, or that owns this pool
    std::string pool{};                // empty for the process's malloc heap
    std::vector<std::string> command{};
    std::string allocator{};  // as --allocator names it, else its path; empty when unknown
    StackMode stacks = StackMode::None;
    Beginning beginning = Beginning::Empty;
    ForkPoint fork{};
    Ending ending = Ending::Open;
    EventNumber firstEvent{};  // above 0 once a rolling window has moved
    EventNumber endEvent{};
    uint64_t allocations = 0;  // among the stored events
    uint64_t lostEvents = 0;
    bool hasGaps = false;  // true even where the number lost is unknown
    Nanoseconds startTime{};
    Nanoseconds endTime{};  // 0 when the stream has no clock
    Properties properties{};

    bool operator==(const StreamInfo&) const = default;
    uint64_t events() const { return endEvent - firstEvent; }
    bool lostAny() const { return hasGaps || lostEvents != 0; }
    bool cutOff() const { return ending == Ending::Open || ending == Ending::CutOff; }
};

struct ThreadInfo {
    ThreadId id = ThreadId::None;
    uint64_t systemId = 0;  // the kernel's, which a later thread may reuse
    std::string name{};

    bool operator==(const ThreadInfo&) const = default;
};

}  // namespace heapscape
