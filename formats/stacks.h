// The call stacks of a trace, as a tree: a stack is its innermost frame plus the stack that called it.
// A frame is a module and an offset, so it means the same in every process and needs no module map.
// Invariant: every id in the table is valid, and a node's parent has a lower id than the node.
#pragma once

#include <string>
#include <vector>

#include "formats/stack_rate.h"
#include "formats/stream.h"

namespace heapscape {

struct Module {
    std::string path{};
    std::string buildId{};  // lower-case hex; empty if it has none

    bool operator==(const Module&) const = default;
};

struct SourceLine {
    std::string function{};  // demangled
    std::string file{};      // empty when unknown
    uint32_t line = 0;

    bool operator==(const SourceLine&) const = default;
};

struct Frame {
    ModuleId module = ModuleId::None;  // None for generated code
    uint64_t offset = 0;               // the return address, less the module's load bias
    // The innermost inlined function first, the one that holds them last. Empty until resolved.
    std::vector<SourceLine> lines{};

    bool operator==(const Frame&) const = default;
};

struct StackNode {
    StackId parent = StackId::None;
    FrameId frame = FrameId::None;

    bool operator==(const StackNode&) const = default;
};

// Each vector is indexed by id. The entries for None and CutShort are blank.
struct Stacks {
    std::vector<Module> modules{1};
    std::vector<Frame> frames{1};
    std::vector<StackNode> nodes{2};

    // An id from a damaged trace that is not in the table reads as the blank entry.
    const Module& module(ModuleId id) const { return modules[raw(id) < modules.size() ? raw(id) : 0]; }
    const Frame& frame(FrameId id) const { return frames[raw(id) < frames.size() ? raw(id) : 0]; }
    const StackNode& node(StackId id) const { return nodes[raw(id) < nodes.size() ? raw(id) : 0]; }

    // Innermost first.
    std::vector<FrameId> framesOf(StackId stack) const;
    bool isCutShort(StackId stack) const;
    // Never empty: an unresolved frame gives one line named like "libfoo.so+0x1a2b".
    std::vector<SourceLine> linesOf(FrameId id) const;
};

// The chance that an allocation had its stack taken. Weigh a sampled block by one over this.
class StackSampling {
public:
    explicit StackSampling(const StreamInfo& stream);
    double probability(Bytes size, uint8_t thinning) const;

private:
    StackRate rate_;  // its period is 0 when stacks are not sampled
};

}  // namespace heapscape
