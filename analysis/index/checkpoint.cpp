#include "analysis/index/checkpoint.h"

#include <fmt/format.h>

#include "analysis/base/parallel.h"
#include "analysis/index/archive.h"
#include "formats/codec/bytes.h"

namespace heapscape::analysis {
namespace {

// A checkpoint lets a command reach any instant without reading the stream from its start. A long trace has
// hundreds, each with millions of live blocks, so they must be small and quick both ways.
//
// Blocks that are neighbours in memory are alike: the same size and caller, born one after the other, with
// no gap between them. So each field becomes a column, and address and birth become differences from the
// block before. A column is then cut into planes, first every value's lowest byte, then every value's next,
// as far as its widest value needs. That leaves long runs of equal bytes, which zstd packs at its fastest
// level.
//
// The blocks are stored in parts, which the cores pack and unpack side by side, and of which a reader that
// wants a few addresses needs only one.
constexpr size_t kPartBlocks = size_t{1} << 14;

uint64_t flagsOf(const LiveBlock& block) {
    return uint64_t{raw(block.op)} | uint64_t{block.inherited} << 7 | uint64_t{block.alignmentLog2} << 8 |
           uint64_t{block.stackThinning} << 16;
}

template <typename Field>
void packColumn(std::span<const LiveBlock> blocks, std::vector<uint8_t>& out, Field field) {
    std::vector<uint64_t> values(blocks.size());
    uint64_t varying = 0;
    for (size_t i = 0; i < blocks.size(); ++i) varying |= values[i] = field(i);
    const auto planes = static_cast<size_t>(std::bit_width(varying) + 7) / 8;
    out.push_back(static_cast<uint8_t>(planes));
    out.resize(out.size() + planes * values.size());
    uint8_t* next = out.data() + out.size() - planes * values.size();
    for (size_t plane = 0; plane < planes; ++plane) {
        for (const uint64_t value : values) *next++ = static_cast<uint8_t>(value >> (8 * plane));
    }
}

template <typename SetField>
void unpackColumn(std::span<const uint8_t>& in, std::span<LiveBlock> blocks, SetField setField) {
    const size_t count = blocks.size();
    if (in.empty() || in[0] > 8 || in[0] * count >= in.size())
        throw Error("a checkpoint of the index is too short");
    const size_t planes = in[0];
    const uint8_t* bytes = in.data() + 1;
    for (size_t i = 0; i < count; ++i) {
        uint64_t value = 0;
        for (size_t plane = 0; plane < planes; ++plane)
            value |= uint64_t{bytes[plane * count + i]} << (8 * plane);
        setField(blocks[i], value);
    }
    in = in.subspan(1 + planes * count);
}

std::vector<uint8_t> pack(std::span<const LiveBlock> blocks) {
    ArchiveWriter head;
    head(blocks.front().address);
    std::vector<uint8_t> out(head.bytes().begin(), head.bytes().end());
    const auto endBefore = [&](size_t i) { return i == 0 ? blocks[0].address : blocks[i - 1].range().end; };
    packColumn(blocks, out, [&](size_t i) { return raw(blocks[i].size); });
    packColumn(blocks, out, [&](size_t i) { return blocks[i].slack; });
    packColumn(blocks, out, [&](size_t i) { return zigzag(raw(blocks[i].address - endBefore(i))); });
    packColumn(blocks, out,
               [&](size_t i) { return zigzag(blocks[i].birth - (i == 0 ? 0 : blocks[i - 1].birth)); });
    packColumn(blocks, out, [&](size_t i) { return raw(blocks[i].thread); });
    packColumn(blocks, out, [&](size_t i) { return raw(blocks[i].caller); });
    packColumn(blocks, out, [&](size_t i) { return raw(blocks[i].stack); });
    packColumn(blocks, out, [&](size_t i) { return static_cast<uint16_t>(raw(blocks[i].arena) + 1); });
    packColumn(blocks, out, [&](size_t i) { return flagsOf(blocks[i]); });
    return out;
}

void unpack(std::span<const uint8_t> in, std::span<LiveBlock> blocks) {
    Address end;
    uint64_t birth = 0;
    ArchiveReader({in.data(), in.data() + std::min(in.size(), sizeof end)})(end);
    in = in.subspan(sizeof end);
    unpackColumn(in, blocks, [](LiveBlock& block, uint64_t value) { block.size = Bytes{value}; });
    unpackColumn(in, blocks,
                 [](LiveBlock& block, uint64_t value) { block.slack = static_cast<uint32_t>(value); });
    unpackColumn(in, blocks, [&](LiveBlock& block, uint64_t value) {
        block.address = end + Bytes{unzigzag(value)};
        end = block.range().end;
    });
    unpackColumn(in, blocks,
                 [&](LiveBlock& block, uint64_t value) { block.birth = birth += unzigzag(value); });
    unpackColumn(in, blocks,
                 [](LiveBlock& block, uint64_t value) { block.thread = static_cast<ThreadId>(value); });
    unpackColumn(in, blocks,
                 [](LiveBlock& block, uint64_t value) { block.caller = static_cast<FrameId>(value); });
    unpackColumn(in, blocks,
                 [](LiveBlock& block, uint64_t value) { block.stack = static_cast<StackId>(value); });
    unpackColumn(in, blocks, [](LiveBlock& block, uint64_t value) {
        block.arena = ArenaId{static_cast<uint16_t>(value - 1)};
    });
    unpackColumn(in, blocks, [](LiveBlock& block, uint64_t value) {
        block.op = static_cast<Op>(value & 0x7f);
        block.inherited = (value & 0x80) != 0;
        block.alignmentLog2 = static_cast<uint8_t>(value >> 8);
        block.stackThinning = value >> 16 & kMostStackThinning;
    });
}

std::string sectionName(const Checkpoint& checkpoint) {
    return fmt::format("checkpoint/{}", checkpoint.nextSegment);
}

template <typename Element, typename Work>
void forEachPart(const Checkpoint& checkpoint, std::span<Element> blocks, Work work) {
    inParallel((blocks.size() + kPartBlocks - 1) / kPartBlocks, [&](size_t part) {
        const std::span<Element> rest = blocks.subspan(part * kPartBlocks);
        work(fmt::format("{}/{}", sectionName(checkpoint), part),
             rest.first(std::min(rest.size(), kPartBlocks)));
    });
}

}  // namespace

Checkpoint saveCheckpoint(IndexFile& index, HeapModel& model, size_t nextSegment) {
    const std::span<const LiveBlock> blocks = model.state.live().sorted();
    const Checkpoint checkpoint{model.tally.summary().end, nextSegment, blocks.size()};
    ArchiveWriter rest;
    rest(model.tally, model.ranges);
    index.put(sectionName(checkpoint), rest.bytes());
    forEachPart(checkpoint, blocks, [&](const std::string& name, auto part) { index.put(name, pack(part)); });
    return checkpoint;
}

void loadCheckpoint(const IndexFile& index, const Checkpoint& checkpoint, HeapModel& model) {
    ArchiveReader(index.get(sectionName(checkpoint)))(model.tally, model.ranges);
    std::vector<LiveBlock> blocks;
    // So that growing does not move them. Untouched, the room costs nothing.
    blocks.reserve(checkpoint.liveBlocks * 2);
    blocks.resize(checkpoint.liveBlocks);
    forEachPart(checkpoint, std::span(blocks),
                [&](const std::string& name, auto part) { unpack(index.get(name), part); });
    model.state.live() = LiveSet(std::move(blocks));
}

void visitCheckpointBlocks(const IndexFile& index, const Checkpoint& checkpoint, AddressRange range,
                           const std::function<void(std::span<const LiveBlock>)>& visit) {
    std::vector<LiveBlock> blocks;
    const auto load = [&](size_t part) {
        blocks.resize(std::min(kPartBlocks, checkpoint.liveBlocks - part * kPartBlocks));
        unpack(index.get(fmt::format("{}/{}", sectionName(checkpoint), part)), blocks);
        return blocks.front().address;
    };
    const size_t parts = (checkpoint.liveBlocks + kPartBlocks - 1) / kPartBlocks;
    // Parts are in address order: bisect for the last that starts below the range.
    size_t part = 0;
    for (size_t above = parts; above - part > 1;) {
        const size_t middle = (part + above) / 2;
        (load(middle) < range.begin ? part : above) = middle;
    }
    for (; part < parts && load(part) < range.end; ++part) visit(blocks);
}

}  // namespace heapscape::analysis
