// Puts kinds into a trace. A block's kind stands where a recording has its caller, and its chain of holders
// where that has its stack, so that all which works on sites works on kinds.
#pragma once

#include "formats/store/stack_interner.h"
#include "recorder/inspect/block_kinds.h"

namespace heapscape::recorder {

// What a block has in place of a recorded call.
struct BlockOrigin {
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;
};

// The frame of a kind or a holder. The same name gives the same frame in every inspection.
FrameId frameNamed(const std::string& name, StackInterner& stacks);

// For each holder; none for one without blocks of its own. The caller stores what is new in `stacks`.
std::vector<BlockOrigin> internKinds(const BlockKinds& kinds, StackInterner& stacks);

// For TraceWriter::addPointerScan(), once it has its time and event. `origins` is empty for a recording.
// Its holders are those of BlockKinds::heaviest().
PointerScan summariseKinds(const BlockKinds& kinds, std::span<const BlockOrigin> origins);

}  // namespace heapscape::recorder
