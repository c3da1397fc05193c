// The blocks that are live when a stream begins. A forked child stores none: it names a point in its
// parent's stream, so a fork costs the recorder nothing however large the heap is.
//
// A stored baseline is in order of birth, in parts of kSegmentEvents blocks. The last part is shorter, and
// even an empty baseline has one, so that a missing baseline is noticed.
#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <set>

#include "formats/pairing.h"
#include "formats/store/trace_reader.h"

namespace heapscape {

constexpr ForkPoint kNoFork{EventNumber{UINT64_MAX}, EventNumber{UINT64_MAX}};

// In order of birth. For a forked child this reads the parent up to the fork. Throws Damage.
std::vector<BaselineBlock> readBaseline(const TraceReader& reader, StreamId stream);
// The same blocks a part at a time, in no order, and in no more memory than foldBaseline() takes.
using BaselineVisitor = std::function<void(std::span<const BaselineBlock>)>;
void visitBaseline(const TraceReader& reader, StreamId stream, const BaselineVisitor& visit);

struct BaselinePart {
    uint64_t blocks = 0;
    Blob births;
    Blob events;
};

constexpr size_t baselinePartsFor(size_t blocks) {
    return blocks / kSegmentEvents + 1;
}
BaselinePart packBaselinePart(uint64_t index, std::span<const BaselineBlock> blocks);

struct FoldedBaseline {
    std::vector<BaselinePart> parts;
    std::set<ThreadId> threads;  // those that made its blocks
};

// The blocks that are live after the stream's first `segments` segments, packed. It never has more than a
// part of them unpacked: a pass forward finds only which addresses are live, and a pass back takes for each
// the last block that was made there. Throws Damage.
FoldedBaseline foldBaseline(const TraceReader& reader, StreamId stream, size_t segments);

// Carries a baseline forward through a stream's segments, in one pass and unpacked.
class BaselineBuilder {
public:
    explicit BaselineBuilder(const std::vector<BaselineBlock>& start,
                             Releases releases = Releases::AllRecorded);

    // Applies the segment's events before span.end, leaving out the allocations from span.begin on.
    void advance(const Segment& segment, ForkPoint span = kNoFork);
    std::vector<BaselineBlock> blocks() const;

private:
    void add(const BaselineBlock& block);
    void compact();

    Pairer pairer_;
    Pairing pairing_;
    std::vector<BaselineBlock> blocks_;  // in order of birth; a released one has no address
    tsl::robin_map<Address, size_t, MixedHash> positions_;
};

}  // namespace heapscape
