#include "analysis/index/block_columns.h"

#include <array>
#include <cstring>
#include <memory>

#include "formats/codec/bytes.h"

namespace heapscape::analysis {
namespace {

// Blocks go in runs whose columns stay in the cache. Every loop over a run has this fixed length, so that the
// compiler makes vector code of it.
constexpr size_t kRunBlocks = 2048;

// The fields of 64 bits take two columns.
enum Field : uint8_t {
    kSizeLow,
    kSizeHigh,
    kGapLow,
    kGapHigh,
    kBirthLow,
    kBirthHigh,
    kSlack,
    kThread,
    kCaller,
    kStack,
    kArena,
    kFlags,
    kPosition,
    kFieldCount
};

using Column = std::array<uint32_t, kRunBlocks>;
using Plane = std::array<uint8_t, kRunBlocks>;

// A stored column is a byte with a bit for each plane that varies, its first value, and those planes.
struct [[gnu::packed]] ColumnHead {
    uint8_t planes;
    uint32_t first;
};

class Run {
public:
    void set(size_t i, const LiveBlock& block, uint32_t position) {
        setWide(kSizeLow, i, raw(block.size));
        setWide(kGapLow, i, zigzag(raw(block.address - end_)));
        setWide(kBirthLow, i, zigzag(block.birth - birth_));
        columns_[kSlack][i] = block.slack;
        columns_[kThread][i] = raw(block.thread);
        columns_[kCaller][i] = raw(block.caller);
        columns_[kStack][i] = raw(block.stack);
        columns_[kArena][i] = static_cast<uint16_t>(raw(block.arena) + 1);
        columns_[kFlags][i] = uint32_t{raw(block.op)} | uint32_t{block.inherited} << 7 |
                              uint32_t{block.alignmentLog2} << 8 | uint32_t{block.stackThinning} << 16;
        columns_[kPosition][i] = position - position_;
        follow(block, position);
    }

    // Returns the block's position.
    uint32_t get(size_t i, LiveBlock& block) {
        const uint32_t flags = columns_[kFlags][i];
        block = {end_ + Bytes{unzigzag(wide(kGapLow, i))},
                 Bytes{wide(kSizeLow, i)},
                 birth_ + unzigzag(wide(kBirthLow, i)),
                 columns_[kSlack][i],
                 ThreadId{columns_[kThread][i]},
                 FrameId{columns_[kCaller][i]},
                 StackId{columns_[kStack][i]},
                 ArenaId{static_cast<uint16_t>(columns_[kArena][i] - 1)},
                 static_cast<Op>(flags & 0x7f),
                 static_cast<uint8_t>(flags >> 8),
                 static_cast<uint8_t>(flags >> 16 & kMostStackThinning),
                 (flags & 0x80) != 0};
        follow(block, position_ + columns_[kPosition][i]);
        return position_;
    }

    // So that the first block's differences are as small as the others.
    void startAt(Address address, uint64_t birth) {
        end_ = address;
        birth_ = birth;
    }

    void write(size_t count, Blob& out) {
        for (Column& column : columns_) {
            std::fill(column.begin() + static_cast<ptrdiff_t>(count), column.end(), column[0]);
            uint32_t varying = 0;
            for (const uint32_t value : column) varying |= value ^ column[0];
            ColumnHead head{0, column[0]};
            for (unsigned plane = 0; plane < 4; ++plane) {
                if ((varying >> (8 * plane) & 0xff) != 0) head.planes |= static_cast<uint8_t>(1U << plane);
            }
            const auto* headBytes = reinterpret_cast<const uint8_t*>(&head);
            out.insert(out.end(), headBytes, headBytes + sizeof head);
            for (unsigned plane = 0; plane < 4; ++plane) {
                if ((head.planes >> plane & 1) == 0) continue;
                Plane bytes;
                for (size_t i = 0; i < kRunBlocks; ++i)
                    bytes[i] = static_cast<uint8_t>(column[i] >> (8 * plane));
                out.insert(out.end(), bytes.data(), bytes.data() + count);
            }
        }
    }

    void read(size_t count, ByteReader& in) {
        Plane bytes{};
        for (Column& column : columns_) {
            ColumnHead head{};
            std::memcpy(&head, in.take(sizeof head).data(), sizeof head);
            uint32_t shared = head.first;
            for (unsigned plane = 0; plane < 4; ++plane) {
                if ((head.planes >> plane & 1) != 0) shared &= ~(0xffU << (8 * plane));
            }
            column.fill(shared);
            for (unsigned plane = 0; plane < 4; ++plane) {
                if ((head.planes >> plane & 1) == 0) continue;
                std::memcpy(bytes.data(), in.take(count).data(), count);
                for (size_t i = 0; i < kRunBlocks; ++i) column[i] |= uint32_t{bytes[i]} << (8 * plane);
            }
        }
    }

private:
    void setWide(Field low, size_t i, uint64_t value) {
        columns_[low][i] = static_cast<uint32_t>(value);
        columns_[low + 1][i] = static_cast<uint32_t>(value >> 32);
    }
    uint64_t wide(Field low, size_t i) const {
        return uint64_t{columns_[low + 1][i]} << 32 | columns_[low][i];
    }
    void follow(const LiveBlock& block, uint32_t position) {
        startAt(block.address + block.usable(), block.birth);
        position_ = position;
    }

    // Columns a power of two apart would all fall into one set of the cache.
    struct SpacedColumn : Column {
        std::array<uint8_t, 64> gap;
    };

    std::array<SpacedColumn, kFieldCount> columns_;
    Address end_;
    uint64_t birth_ = 0;
    uint32_t position_ = 0;
};

template <typename BlockAt, typename PositionAt>
Blob packRuns(size_t count, BlockAt blockAt, PositionAt positionAt) {
    constexpr size_t kUsualBytes = 24;
    constexpr size_t kAhead = 16;
    const LiveBlock first = count == 0 ? LiveBlock{} : blockAt(0);
    ByteWriter head;
    for (const uint64_t value : {count, raw(first.address), first.birth}) head.varint(value);
    Blob out(head.bytes().begin(), head.bytes().end());
    out.reserve(count * kUsualBytes);
    const auto run = std::make_unique_for_overwrite<Run>();
    run->startAt(first.address, first.birth);
    for (size_t done = 0; done < count; done += kRunBlocks) {
        const size_t length = std::min(kRunBlocks, count - done);
        for (size_t i = 0; i < length; ++i) {
            __builtin_prefetch(&blockAt(std::min(done + i + kAhead, count - 1)));
            run->set(i, blockAt(done + i), positionAt(done + i));
        }
        run->write(length, out);
    }
    return out;
}

template <typename Take>
void unpackRuns(ByteReader& in, size_t count, Take take) {
    const auto run = std::make_unique_for_overwrite<Run>();
    const Address address{in.varint()};
    run->startAt(address, in.varint());
    for (size_t done = 0; done < count; done += kRunBlocks) {
        const size_t length = std::min(kRunBlocks, count - done);
        run->read(length, in);
        for (size_t i = 0; i < length; ++i) take(done + i, *run, i);
    }
}

}  // namespace

Blob packBlocks(std::span<const LiveBlock> blocks) {
    return packRuns(
        blocks.size(), [&](size_t i) -> const LiveBlock& { return blocks[i]; }, [](size_t) { return 0U; });
}

Blob packBlocks(std::span<const LiveBlock* const> blocks) {
    return packRuns(
        blocks.size(), [&](size_t i) -> const LiveBlock& { return *blocks[i]; }, [](size_t) { return 0U; });
}

Blob packDepartures(std::span<const Departure> departures) {
    return packRuns(
        departures.size(), [&](size_t i) -> const LiveBlock& { return departures[i].block; },
        [&](size_t i) { return departures[i].at; });
}

void unpackBlocks(std::span<const uint8_t> packed, std::span<LiveBlock> blocks) {
    ByteReader in(packed);
    if (in.varint() != blocks.size()) throw Error("a checkpoint of the index has the wrong length");
    unpackRuns(in, blocks.size(), [&](size_t number, Run& run, size_t i) { run.get(i, blocks[number]); });
}

void unpackDepartures(std::span<const uint8_t> packed, std::vector<Departure>& departures) {
    ByteReader in(packed);
    const uint64_t count = in.varint();
    // An event ends the block that it releases, and one that it displaces.
    if (count > 2 * uint64_t{kMaxSegmentEvents}) throw Error("a section of the index is too long");
    departures.resize(count);
    unpackRuns(in, count, [&](size_t number, Run& run, size_t i) {
        departures[number].at = run.get(i, departures[number].block);
    });
}

}  // namespace heapscape::analysis
