// Everything that is known of a heap part-way through its stream, and how an index stores that. A checkpoint
// lets a command reach any instant without reading the stream from its start.
#pragma once

#include <functional>

#include "analysis/index/index_file.h"
#include "analysis/resident/heap_ranges.h"
#include "analysis/state/tally.h"

namespace heapscape::analysis {

struct HeapModel {
    HeapState state;
    Tally tally;
    HeapRanges ranges;  // followed only in streams that have page samples
};

// Checkpoints lie between segments.
struct Checkpoint {
    Instant at{};
    size_t nextSegment = 0;
    size_t liveBlocks = 0;

    size_t parts() const;  // in which its blocks are stored, in address order
};

Checkpoint saveCheckpoint(IndexFile& index, const HeapModel& model, size_t nextSegment);
// `model` must be blank.
void loadCheckpoint(const IndexFile& index, const Checkpoint& checkpoint, HeapModel& model);
void readCheckpointPart(const IndexFile& index, const Checkpoint& checkpoint, size_t part,
                        std::vector<LiveBlock>& blocks);
// Shows `visit` the blocks that start in `range`, the last one below it, and some of their neighbours.
void visitCheckpointBlocks(const IndexFile& index, const Checkpoint& checkpoint, AddressRange range,
                           const std::function<void(std::span<const LiveBlock>)>& visit);

}  // namespace heapscape::analysis
