#include "analysis/index/checkpoint.h"

#include <fmt/format.h>

#include "analysis/base/large_vector.h"
#include "analysis/base/parallel.h"
#include "analysis/index/archive.h"
#include "analysis/index/block_columns.h"

namespace heapscape::analysis {
namespace {

// The blocks are stored in parts, which the cores pack and unpack side by side, and of which a reader that
// wants a few addresses needs only one.
constexpr size_t kPartBlocks = size_t{1} << 14;

std::string sectionName(const Checkpoint& checkpoint) {
    return fmt::format("checkpoint/{}", checkpoint.nextSegment);
}

std::string sectionName(const Checkpoint& checkpoint, size_t part) {
    return fmt::format("{}/{}", sectionName(checkpoint), part);
}

template <typename Element>
std::span<Element> partOf(std::span<Element> blocks, size_t part) {
    const std::span<Element> rest = blocks.subspan(part * kPartBlocks);
    return rest.first(std::min(rest.size(), kPartBlocks));
}

}  // namespace

size_t Checkpoint::parts() const {
    return (liveBlocks + kPartBlocks - 1) / kPartBlocks;
}

Checkpoint saveCheckpoint(IndexFile& index, const HeapModel& model, size_t nextSegment) {
    const LiveSet& live = model.state.live();
    const std::optional<std::span<const LiveBlock>> sorted = live.ifSorted();
    const std::vector<const LiveBlock*> order = sorted ? std::vector<const LiveBlock*>() : live.inOrder();
    const Checkpoint checkpoint{model.tally.summary().end, nextSegment, live.size()};
    ArchiveWriter rest;
    rest(model.tally, model.ranges);
    index.put(sectionName(checkpoint), rest.bytes());
    inParallel(checkpoint.parts(), [&](size_t part) {
        index.put(sectionName(checkpoint, part),
                  sorted ? packBlocks(partOf(*sorted, part)) : packBlocks(partOf(std::span(order), part)));
    });
    return checkpoint;
}

void loadCheckpoint(const IndexFile& index, const Checkpoint& checkpoint, HeapModel& model) {
    ArchiveReader(index.get(sectionName(checkpoint)))(model.tally, model.ranges);
    std::vector<LiveBlock> blocks;
    // So that growing does not move them. Untouched, the room costs nothing.
    reserveLarge(blocks, checkpoint.liveBlocks * 2);
    blocks.resize(checkpoint.liveBlocks);
    inParallel(checkpoint.parts(), [&](size_t part) {
        unpackBlocks(index.get(sectionName(checkpoint, part)), partOf(std::span(blocks), part));
    });
    model.state.live() = LiveSet(std::move(blocks));
}

void readCheckpointPart(const IndexFile& index, const Checkpoint& checkpoint, size_t part,
                        std::vector<LiveBlock>& blocks) {
    blocks.resize(std::min(kPartBlocks, checkpoint.liveBlocks - part * kPartBlocks));
    unpackBlocks(index.get(sectionName(checkpoint, part)), blocks);
}

void visitCheckpointBlocks(const IndexFile& index, const Checkpoint& checkpoint, AddressRange range,
                           const std::function<void(std::span<const LiveBlock>)>& visit) {
    std::vector<LiveBlock> blocks;
    const auto load = [&](size_t part) {
        readCheckpointPart(index, checkpoint, part, blocks);
        return blocks.front().address;
    };
    const size_t parts = checkpoint.parts();
    // Parts are in address order: bisect for the last that starts below the range.
    size_t part = 0;
    for (size_t above = parts; above - part > 1;) {
        const size_t middle = (part + above) / 2;
        (load(middle) < range.begin ? part : above) = middle;
    }
    for (; part < parts && load(part) < range.end; ++part) visit(blocks);
}

}  // namespace heapscape::analysis
