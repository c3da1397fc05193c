#include "recorder/inspect/jemalloc_extents.h"

#include <algorithm>
#include <bit>

namespace heapscape::recorder {
namespace {

// Level 0 is the root, and the last is a leaf.
struct TreeShape {
    unsigned addressBits;
    unsigned pageShift;

    unsigned height() const { return keyBits() <= 36 ? 2 : 3; }
    unsigned keyBits() const { return addressBits - pageShift; }
    bool isLeaf(unsigned level) const { return level + 1 == height(); }
    // The bits that are left over go to the lowest levels.
    unsigned bitsAt(unsigned level) const { return (keyBits() + level) / height(); }
    unsigned shiftAt(unsigned level) const {
        return isLeaf(level) ? pageShift : shiftAt(level + 1) + bitsAt(level + 1);
    }
    // A leaf keeps the size class above the pointer if there is room, and else in a second word.
    uint64_t entryBytes(unsigned level) const { return isLeaf(level) && addressBits > 56 ? 16 : 8; }
    AddressRange node(Address at, unsigned level) const {
        return {at, at + Bytes{entryBytes(level) << bitsAt(level)}};
    }
    Address recordIn(uint64_t entry) const {
        return Address{entry & (UINT64_MAX >> (64 - addressBits)) & ~uint64_t{63}};
    }
};

constexpr TreeShape kTreeShapes[] = {{48, 12}, {57, 12}, {48, 14}, {48, 16}, {57, 14},
                                     {57, 16}, {47, 12}, {56, 12}, {64, 12}};

class ExtentTree {
public:
    ExtentTree(const ProcessImage& image, const JemallocBases& bases, Disagreements& disagreements,
               StepBudget& budget)
        : image_(image),
          bases_(bases),
          disagreements_(disagreements),
          budget_(budget),
          memory_(image),
          build_(bases.build(memory_)) {}

    // Where the root lies, if the link is one of its entries.
    std::optional<AddressRange> rootFor(const JemallocBases::Link& link, TreeShape shape) {
        shape_ = shape;
        build_.pageShift = shape.pageShift;
        const std::optional<Address> page = somePageBelow(link.target, 1, 0);
        if (!page || nodes_.contains(link.target)) return std::nullopt;
        return shape.node(link.variable - Bytes{8 * (raw(*page) >> shape.shiftAt(0))}, 0);
    }

    JemallocExtents read(AddressRange root, Address firstBase) {
        extents_ = {.build = build_, .firstBase = firstBase};
        current_ = {};
        readNode(root, 0, 0);
        endExtent();
        sizeLargeBlocks();
        return std::move(extents_);
    }

private:
    // The extent whose entries are being passed.
    struct Current {
        Address record{};
        AddressRange pages{};
        Address lastPageSeen{};
    };

    bool isInBase(AddressRange range) const {
        const JemallocBases::Block* block = bases_.at(range.begin);
        return block != nullptr && range.end <= block->range.end;
    }

    // A page that is entered below the node, going by its record. `key` has the bits that the way so far
    // spells.
    std::optional<Address> somePageBelow(Address at, unsigned level, uint64_t key) {
        const AddressRange node = shape_.node(at, level);
        if (!isInBase(node)) return std::nullopt;
        // A leaf may have been emptied, and an entry may be changing.
        int triesLeft = 16;
        for (const AddressRange part : image_.writtenIn(node)) {
            for (Address entry = part.begin; entry < part.end && triesLeft > 0;
                 entry += Bytes{shape_.entryBytes(level)}) {
                budget_.spend(1);
                const uint64_t value = memory_.word(entry).value_or(0);
                if (value == 0 || (shape_.isLeaf(level) && shape_.recordIn(value) == Address{})) continue;
                --triesLeft;
                const uint64_t way = key | raw(entry - at) / shape_.entryBytes(level)
                                               << shape_.shiftAt(level);
                const std::optional<Address> page = shape_.isLeaf(level)
                                                        ? pageSpelling(way, shape_.recordIn(value))
                                                        : somePageBelow(Address{value}, level + 1, way);
                if (page) return page;
            }
        }
        return std::nullopt;
    }

    // The extent's first page, if the way spells that.
    std::optional<Address> pageSpelling(uint64_t way, Address recordAt) {
        if (bases_.at(recordAt) == nullptr) return std::nullopt;
        const std::optional<JemallocRecord> record = memory_.get<JemallocRecord>(recordAt);
        if (!record) return std::nullopt;
        const AddressRange pages = build_.pagesOf(*record);
        if (pages.begin >= pages.end || raw(pages.begin) % (uint64_t{1} << shape_.shiftAt(0)) != way ||
            image_.mappingAt(pages.begin) == nullptr)
            return std::nullopt;
        return pages.begin;
    }

    void readNode(AddressRange node, unsigned level, uint64_t key) {
        MemoryReader entries(image_);
        entries.forEachWord(node, [&](Address entry, uint64_t value) {
            if (value == 0 || raw(entry - node.begin) % shape_.entryBytes(level) != 0) return;
            const uint64_t way = key | raw(entry - node.begin) / shape_.entryBytes(level)
                                           << shape_.shiftAt(level);
            if (shape_.isLeaf(level)) return readEntry(Address{way}, shape_.recordIn(value));
            const AddressRange child = shape_.node(Address{value}, level + 1);
            const auto above = nodes_.lower_bound(child.begin);
            if (!isInBase(child) || (above != nodes_.end() && above->first < child.end) ||
                (above != nodes_.begin() && std::prev(above)->second > child.begin))
                throw BrokenHeap(
                    fmt::format("the entry at {:#x} of its radix tree leads to no node", raw(entry)));
            nodes_[child.begin] = child.end;
            budget_.spend(4096);
            readNode(child, level + 1, way);
        });
    }

    // An extent is entered at its first and last page, and a slab at all of them.
    void readEntry(Address page, Address recordAt) {
        if (recordAt == Address{}) return;
        if (recordAt == current_.record && current_.pages.contains(page)) {
            current_.lastPageSeen = page;
            return;
        }
        if (recordAt == lastStray_) return;
        const std::optional<JemallocRecord> record = memory_.get<JemallocRecord>(recordAt);
        const AddressRange pages = record ? build_.pagesOf(*record) : AddressRange{};
        if (!record || pages.begin != page || pages.end <= page) {
            lastStray_ = recordAt;
            return disagreements_.add(fmt::format(
                "the page at {:#x} is entered under an extent that does not begin there", raw(page)));
        }
        endExtent();
        current_ = {recordAt, pages, page};
        // While an extent is split or merged, its record covers a neighbour that has one too.
        if (!extents_.all.empty() && extents_.all.back().pages.end > page) {
            JemallocExtent& below = extents_.all.back();
            below.pages.end = page;
            if (below.blockCount > 1) below.blockCount = 0;
        }
        addExtent(recordAt, *record);
    }

    void endExtent() {
        if (current_.record != Address{} && current_.lastPageSeen + build_.page() != current_.pages.end)
            disagreements_.add(fmt::format("the extent at {:#x} is not entered at its last page",
                                           raw(current_.pages.begin)));
    }

    void addExtent(Address recordAt, const JemallocRecord& record) {
        JemallocExtent& extent =
            extents_.all.emplace_back(JemallocExtent{.pages = current_.pages,
                                                     .firstBlock = record.address,
                                                     .bitsAt = extents_.held.size(),
                                                     .arena = JemallocBuild::arenaOf(record),
                                                     .isInHugePage = build_.isInHugePage(record)});
        const unsigned sizeClass = build_.classOf(record);
        if (!build_.isActive(record) || sizeClass >= build_.classCount()) return;
        extent.sizeClass = static_cast<uint8_t>(sizeClass);
        extent.blockSize = build_.classSize(sizeClass);
        if (!isMapped(extent.pages))
            return disagreements_.add(
                fmt::format("the extent at {:#x} is in use but not mapped", raw(extent.pages.begin)));
        if (JemallocBuild::isSlab(record)) return readBitmap(extent, recordAt, record);
        extent.blockCount = 1;
        extents_.held.push_back(1);
    }

    bool isMapped(AddressRange range) {
        if (mapped_.begin <= range.begin && range.end <= mapped_.end) return true;
        const ImageMapping* mapping = image_.mappingAt(range.begin);
        if (mapping == nullptr) return false;
        mapped_ = mapping->range;
        return range.end <= mapped_.end || mappedParts(image_, range) == std::vector{range};
    }

    void readBitmap(JemallocExtent& slab, Address recordAt, const JemallocRecord& record) {
        const uint64_t count = raw(slab.pages.size()) / raw(slab.blockSize);
        if (slab.sizeClass >= build_.smallClassCount() || count == 0 || count > raw(build_.page()) / 8 ||
            slab.firstBlock != slab.pages.begin)
            return disagreements_.add(
                fmt::format("the slab at {:#x} does not suit its size class", raw(slab.pages.begin)));
        uint64_t held = 0;
        for (uint64_t done = 0; done < count; done += 64) {
            const uint64_t free =
                memory_.word(recordAt + JemallocRecord::kBitmapAt + Bytes{done / 8}).value_or(UINT64_MAX);
            extents_.held.push_back(~free &
                                    (count - done >= 64 ? UINT64_MAX : (uint64_t{1} << (count - done)) - 1));
            held += static_cast<uint64_t>(std::popcount(extents_.held.back()));
        }
        slab.blockCount = static_cast<uint32_t>(count);
        if (held + build_.freeCountOf(record) != count) {
            disagreements_.add(fmt::format("the slab at {:#x} counts {} free blocks, but marks {}",
                                           raw(slab.pages.begin), build_.freeCountOf(record), count - held));
        }
    }

    // Unless built or told otherwise, jemalloc adds a page to a large block, to start it at a random line.
    // From 5.3.1 the block has all the other pages, even if they are fewer than its class has.
    void sizeLargeBlocks() {
        const auto isLarge = [&](const JemallocExtent& it) {
            return it.blockCount == 1 && it.sizeClass >= build_.smallClassCount();
        };
        const bool isPadded = std::ranges::any_of(extents_.all, [&](const JemallocExtent& it) {
            return isLarge(it) &&
                   (it.firstBlock != it.pages.begin || it.pages.size() == it.blockSize + build_.page());
        });
        for (JemallocExtent& extent : extents_.all) {
            if (isLarge(extent)) {
                const Bytes usable = extent.pages.size() - (isPadded ? build_.page() : Bytes{});
                if (usable > extent.blockSize || usable <= build_.classSize(extent.sizeClass - 1U))
                    disagreements_.add(fmt::format("the block at {:#x} does not suit its size class",
                                                   raw(extent.firstBlock)));
                extent.blockSize = usable;
            }
            if (extent.blockCount == 1)
                extent.blockSize = std::min(extent.blockSize, extent.pages.end - extent.firstBlock);
            if (extent.blockSize == Bytes{}) extent.blockCount = 0;
        }
    }

    const ProcessImage& image_;
    const JemallocBases& bases_;
    Disagreements& disagreements_;
    StepBudget& budget_;
    MemoryReader memory_;
    JemallocBuild build_;
    TreeShape shape_ = kTreeShapes[0];
    std::map<Address, Address> nodes_;  // the ends of those that have been read
    JemallocExtents extents_{};
    Current current_;
    Address lastStray_{};
    AddressRange mapped_{};
};

}  // namespace

std::optional<JemallocExtents::Place> JemallocExtents::find(Address address) {
    const auto extent =
        std::ranges::partition_point(all, [&](const JemallocExtent& it) { return it.pages.end <= address; });
    if (extent == all.end() || extent->blockCount == 0 || address < extent->firstBlock) return std::nullopt;
    const uint64_t index = raw(address - extent->firstBlock) / raw(extent->blockSize);
    if (index >= extent->blockCount) return std::nullopt;
    return Place{&*extent, &held[extent->bitsAt + index / 64], uint64_t{1} << index % 64,
                 extent->firstBlock + Bytes{index * raw(extent->blockSize)}};
}

std::vector<JemallocExtents> readJemallocExtents(const ProcessImage& image, const ImageModule& module,
                                                 const JemallocBases& bases, Disagreements& disagreements,
                                                 StepBudget& budget) {
    std::vector<JemallocExtents> trees;
    ExtentTree tree(image, bases, disagreements, budget);
    AddressRange lastRoot{};
    for (const JemallocBases::Link& link : bases.links()) {
        for (const TreeShape shape : kTreeShapes) {
            if (lastRoot.contains(link.variable)) break;
            const std::optional<AddressRange> root = tree.rootFor(link, shape);
            if (!root || root->begin < module.variables.front().begin ||
                root->end > module.variables.back().end)
                continue;
            trees.push_back(tree.read(*root, bases.at(link.target)->firstOfChain));
            lastRoot = *root;
        }
    }
    return trees;
}

}  // namespace heapscape::recorder
