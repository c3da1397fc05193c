// What a scan for pointers found at one instant: who holds the blocks, and to which no pointer leads.
//
// The holders are a forest. A root is a place outside the heap, and under it are the kinds of block that it
// points to, then the kinds that those point to. Each block counts under one holder, so the roots add up to
// the heap. Only the heavier holders are kept, and what the others hold still counts in their parents.
// Invariant: a parent comes before its children.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/types.h"

namespace heapscape {

// An inspection has no call stacks, and gives each block its kind and its chain of holders in their place.
// This is the path of the module that such frames belong to.
constexpr const char* kKindsModule = "(kinds of block)";

// The values are stored in traces: add at the end.
enum class HolderRole : uint8_t {
    Blocks,     // of one kind; the others are roots
    Global,     // a variable of the program or a library
    Thread,     // its stack, registers and thread-local variables
    Mapping,    // other memory outside the heap
    NoPointer,  // stands for the root that unreachable blocks lack
};

enum class HolderId : uint32_t { None = UINT32_MAX };  // a position in a list of holders

struct BlockTotal {
    uint64_t blocks = 0;
    Bytes bytes{};  // usable

    bool operator==(const BlockTotal&) const = default;
    BlockTotal& operator+=(BlockTotal other) { return *this = {blocks + other.blocks, bytes + other.bytes}; }
};

struct HolderNode {
    HolderId parent = HolderId::None;
    HolderRole role = HolderRole::Blocks;
    std::string name{};    // "sessions", "thread worker", "Session", "string", "48-byte block"
    std::string module{};  // the file's name, for a global
    BlockTotal own{};
    BlockTotal held{};  // its own, and those of all below it
    Bytes exclusive{};  // of the held bytes, those to which no other root of the same role leads
    // What its own blocks have as their caller and stack. None for a root, and in a recording.
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
    std::vector<std::string> contents{};  // the first bytes of a few of its own blocks, if that was asked for

    bool operator==(const HolderNode&) const = default;
};

// In a recording: the blocks of one site that one root holds.
struct HeldSite {
    HolderId root = HolderId::None;
    FrameId caller = FrameId::None;  // these two are of the site's heaviest stack
    StackId stack = StackId::None;
    uint64_t blocks = 0;
    Bytes bytes{};   // requested
    Bytes margin{};  // half the width of the 95% interval; 0 if exact

    bool operator==(const HeldSite&) const = default;
};

struct PointerScan {
    Nanoseconds time{};
    EventNumber event{};
    BlockTotal scanned{};
    BlockTotal unreachable{};
    // A pointer in either of these was not seen.
    Bytes unreadable{};
    Bytes sharedMemory{};  // resident
    std::vector<HolderNode> holders{};
    std::vector<HeldSite> sites{};

    bool operator==(const PointerScan&) const = default;
};

}  // namespace heapscape
