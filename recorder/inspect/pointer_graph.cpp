#include "recorder/inspect/pointer_graph.h"

#include <atomic>
#include <thread>

#include "analysis/base/large_vector.h"
#include "analysis/base/parallel.h"

namespace heapscape::recorder {
namespace {

// A pointer this near a block's start only skips a header, or has a tag in its low bits.
constexpr Bytes kLongestBlockHeader{32};
// Where glibc had the links of the chunk while it was free.
constexpr Bytes kFreeChunkLinks{32};
// Within the second-level cache, and long enough that the system call counts for little.
constexpr Bytes kScanWindow{256 << 10};

// Shows the written and readable parts of rising ranges, with as few reads as it can.
class HeapWindow {
public:
    explicit HeapWindow(const ProcessImage& image) : image_(image), memory_(image) {}

    // The first such part of `range`, which it then leaves out of that; empty if there is none. It has at
    // least the block's telling bytes, where those are written. Nothing is read beyond `limit`.
    std::span<const std::byte> take(AddressRange& range, Address limit) {
        const Address telling = std::min(range.end, range.begin + Bytes{shapes::kTellingBytes});
        if ((range.begin < shown_.begin || telling > shown_.end) && !load(range, limit)) return {};
        const Address end = std::min(range.end, shown_.end);
        const Address begin = std::exchange(range.begin, end);
        return bytes_.subspan(raw(begin - shown_.begin), raw(end - begin));
    }

    Bytes unreadable;

private:
    bool load(AddressRange& range, Address limit) {
        const std::vector<AddressRange>& written = image_.facts().written;
        const uint64_t page = raw(image_.facts().pageSize);
        for (shown_ = {}; range.begin < range.end;) {
            const auto run =
                std::ranges::partition_point(written, [&](AddressRange it) { return it.end <= range.begin; });
            if (run == written.end() || run->begin >= range.end) break;
            const Address at = range.begin = std::max(range.begin, run->begin);
            const Address farthest = std::min({run->end, limit, at + kScanWindow});
            const Address pageEnd = std::min(farthest, Address{(raw(at) / page + 1) * page});
            if ((at >= faultyUntil_ && show({at, farthest})) || show({at, pageEnd})) return true;
            unreadable += std::min(pageEnd, range.end) - at;
            range.begin = pageEnd;
        }
        return false;
    }

    bool show(AddressRange range) {
        bytes_ = memory_.view(range);
        if (bytes_.empty()) faultyUntil_ = std::max(faultyUntil_, range.end);
        if (!bytes_.empty()) shown_ = range;
        return !bytes_.empty();
    }

    const ProcessImage& image_;
    MemoryReader memory_;
    AddressRange shown_;
    std::span<const std::byte> bytes_;
    Address faultyUntil_;  // a read that ended here failed, so the rest of it goes by pages
};

}  // namespace

std::optional<Link> Link::of(uint64_t word, Address untagged, const BlockIndex::Hit& hit,
                             bool mayBeLeftover) {
    if (hit.block == nullptr || (hit.mayBeFreeListLink && mayBeLeftover)) return std::nullopt;
    const Bytes offset = untagged - hit.block->address;
    // Text and hashes would too often pass for tagged pointers into the middle of a block.
    if (word != raw(untagged))
        return offset == Bytes{} ? std::optional(Link(hit.number, true)) : std::nullopt;
    return Link(hit.number, offset > kLongestBlockHeader || hit.mayBeFreeListLink);
}

// One thread's share of the pass.
class PointerGraph::PieceReader {
public:
    PieceReader(PointerGraph& graph, const ProcessImage& image, const BlockIndex& index,
                const ModuleVariables& modules, ShapeNames& names)
        : graph_(graph), index_(index), window_(image), shapes_(image, modules, names) {}

    void read(size_t piece, std::span<const FoundHeap> heaps) {
        lists_.clear();
        lists_.varint(0);  // so that no list has the offset 0
        const size_t begin = piece * kPieceBlocks;
        for (size_t heap = 0; heap < heaps.size(); ++heap) {
            const std::vector<FoundBlock>& blocks = heaps[heap].blocks;
            const size_t first = raw(index_.firstOf(heap));
            const size_t end = std::min(begin + kPieceBlocks, first + blocks.size());
            for (size_t number = std::max(begin, first); number < end; ++number)
                readBlock(static_cast<BlockNumber>(number), blocks[number - first],
                          blocks[end - 1 - first].range().end);
        }
        resolve();
        endList();
        graph_.lists_[piece].assign(lists_.bytes().begin(), lists_.bytes().end());
    }

    Bytes unreadable() const { return window_.unreadable; }

private:
    struct Candidate {
        uint64_t word = 0;
        BlockNumber source{};
        bool isInText = false;
        bool mayBeLeftover = false;
    };

    void readBlock(BlockNumber number, const FoundBlock& block, Address limit) {
        std::optional<Shape> shape;
        uint64_t usedWords = 0;
        uint64_t pointers = 0;
        // A list that is linked through its blocks' last words must not be taken for the allocator's.
        const Address leftoversEnd = std::min(block.address + kFreeChunkLinks, block.range().end - Bytes{8});
        for (AddressRange rest = block.range(); rest.begin < rest.end;) {
            const std::span<const std::byte> bytes = window_.take(rest, limit);
            if (bytes.empty()) break;
            const Address begin = rest.begin - Bytes{bytes.size()};
            if (begin == block.address) shape = shapes_.recognise(bytes, block.usable());
            const bool isText = shape == text_;
            for (size_t offset = (0 - raw(begin)) % 8; offset + 8 <= bytes.size(); offset += 8) {
                uint64_t word = 0;
                std::memcpy(&word, bytes.data() + offset, sizeof word);
                usedWords += word != 0 ? 1 : 0;
                const Address address = index_.untagged(word);
                if (!index_.mayBeInBlock(address) || word == 0) continue;
                ++pointers;
                addresses_[waiting_] = address;
                candidates_[waiting_] = {word, number, isText, begin + Bytes{offset} < leftoversEnd};
                if (++waiting_ == BlockIndex::kBatch) resolve();
            }
        }
        graph_[number].label = raw(shape ? *shape : shapes::ofWords(block.usable(), usedWords, pointers));
    }

    void resolve() {
        index_.find(std::span(addresses_).first(waiting_), hits_);
        for (size_t i = 0; i < waiting_; ++i) {
            const Candidate& each = candidates_[i];
            const std::optional<Link> link = Link::of(each.word, addresses_[i], hits_[i], each.mayBeLeftover);
            if (link && link->target() != each.source)
                add(each.source, Link(link->target(), link->isDoubtful() || each.isInText));
        }
        waiting_ = 0;
    }

    // A block's first link waits in its node, and moves to a list if a second comes.
    void add(BlockNumber source, Link link) {
        uint32_t& links = graph_[source].links;
        if (links == 0) {
            endList();
            links = link.bits() * 2 + 1;
        } else if (link.target() == last_.target() && (link.isDoubtful() || !last_.isDoubtful())) {
            return;
        } else {
            if (!isListOpen_) {
                if (lists_.bytes().size() > INT32_MAX)
                    throw Error("the heap", "it has too many pointers to scan", "add --no-scan");
                links = static_cast<uint32_t>(lists_.bytes().size() * 2);
                putStep(Link(source, false), last_);
                isListOpen_ = true;
            }
            putStep(last_, link);
        }
        last_ = link;
    }

    void putStep(Link from, Link to) { lists_.varint(zigzag(uint64_t{to.bits()} - from.bits())); }
    void endList() {
        if (std::exchange(isListOpen_, false)) lists_.varint(0);
    }

    PointerGraph& graph_;
    const BlockIndex& index_;
    HeapWindow window_;
    ShapeReader shapes_;
    const Shape text_ = shapes::ofText();
    size_t waiting_ = 0;
    std::array<Address, BlockIndex::kBatch> addresses_{};
    std::array<Candidate, BlockIndex::kBatch> candidates_{};
    std::array<BlockIndex::Hit, BlockIndex::kBatch> hits_{};
    ByteWriter lists_;
    Link last_{0};
    bool isListOpen_ = false;
};

PointerGraph::PointerGraph(const ProcessImage& image, std::span<const FoundHeap> heaps,
                           const BlockIndex& index, const ModuleVariables& modules, ShapeNames& shapes)
    : lists_((index.size() + kPieceBlocks - 1) / kPieceBlocks) {
    analysis::reserveLarge(nodes_, index.size());
    nodes_.resize(index.size());
    std::atomic<size_t> next = 0;
    std::atomic<uint64_t> unreadable = 0;
    analysis::inParallel(std::min<size_t>(lists_.size(), std::max(1U, std::thread::hardware_concurrency())),
                         [&](size_t) {
                             if (next >= lists_.size()) return;
                             PieceReader reader(*this, image, index, modules, shapes);
                             for (size_t piece = next++; piece < lists_.size(); piece = next++)
                                 reader.read(piece, heaps);
                             unreadable += raw(reader.unreadable());
                         });
    unreadable_ = Bytes{unreadable};
}

}  // namespace heapscape::recorder
