// The pointer scan on images that are made up, against a naive search of the same memory.
#include "recorder/inspect/block_kinds.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "formats/codec/scan_codec.h"
#include "recorder/inspect/kind_store.h"

namespace heapscape::recorder {
namespace {

using ::testing::ElementsAre;

class DrawnImage : public ProcessImage {
public:
    static constexpr Address kHeap{0x5555'0000'0000};
    static constexpr Bytes kHeapSize{32 << 20};
    static constexpr Bytes kPage{4096};

    DrawnImage() { map("", kHeap, kHeapSize); }

    // In order of address.
    Address map(const std::string& name, Address at, Bytes size, bool isPrivate = true) {
        facts_.mappings.push_back({{at, at + size}, true, true, false, isPrivate, false, 0, name});
        facts_.written.push_back({at, at + size});
        memory_[at].resize(raw(size));
        return at;
    }
    Address mapRoot(const std::string& name, Bytes size = kPage, bool isPrivate = true) {
        return map(name, facts_.mappings.back().range.end + kPage, size, isPrivate);
    }
    void addThread(ImageThread thread) { facts_.threads.push_back(std::move(thread)); }

    Address allocate(uint64_t size, size_t heap = 0) {
        heaps[heap].blocks.emplace_back(next_, Bytes{size}, ArenaId{});
        return std::exchange(next_, next_ + Bytes{size + 8});
    }
    void skip(Bytes gap) { next_ += gap; }
    void put(Address at, std::string_view bytes) {
        auto& [begin, contents] = *std::prev(memory_.upper_bound(at));
        std::memcpy(&contents[raw(at - begin)], bytes.data(), bytes.size());
    }
    void point(Address from, Address to) { put(from, {reinterpret_cast<const char*>(&to), sizeof to}); }

    bool read(Address address, std::span<std::byte> into) const override {
        const AddressRange range{address, address + Bytes{into.size()}};
        const ImageMapping* mapping = mappingAt(address);
        if (mapping == nullptr || range.end > mapping->range.end || range.overlaps(unreadable)) return false;
        std::memcpy(into.data(), &memory_.at(mapping->range.begin)[raw(address - mapping->range.begin)],
                    into.size());
        return true;
    }
    Descriptor openFile(const ImageMapping&) const override { return {}; }

    void scan(const ScanOptions& options = {}) { kinds = findBlockKinds(*this, heaps, options); }
    HolderId kindOf(Address block) const {
        for (size_t heap = 0; heap < heaps.size(); ++heap) {
            const auto found = std::ranges::lower_bound(heaps[heap].blocks, block, {}, &FoundBlock::address);
            if (found != heaps[heap].blocks.end() && found->address == block)
                return kinds.ofBlocks[heap][static_cast<size_t>(found - heaps[heap].blocks.begin())];
        }
        throw std::logic_error("no such block");
    }
    std::string titleOf(Address block) const { return kinds.titles[raw(kindOf(block))]; }
    const HolderNode& rootOf(Address block) const { return kinds.holders[raw(kinds.rootOf(kindOf(block)))]; }
    bool isLost(Address block) const { return rootOf(block).role == HolderRole::NoPointer; }

    std::vector<FoundHeap> heaps{{.allocator = "jemalloc", .regions = {{{kHeap, kHeap + kHeapSize}}}},
                                 {.allocator = "mimalloc"}};
    AddressRange unreadable{};
    BlockKinds kinds;

private:
    std::map<Address, std::vector<std::byte>> memory_;
    Address next_ = kHeap;
};

std::set<Address> naivelyReached(const std::map<Address, std::vector<Address>>& links, Address from) {
    std::set<Address> reached;
    for (std::vector<Address> open{from}; !open.empty();) {
        const auto found = links.find(open.back());
        open.pop_back();
        if (found == links.end()) continue;
        for (const Address target : found->second) {
            if (reached.insert(target).second) open.push_back(target);
        }
    }
    return reached;
}

TEST(BlockKinds, AgreeWithANaiveSearchOfRandomHeaps) {
    for (unsigned seed = 0; seed < 12; ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937_64 random(seed);
        DrawnImage image;
        std::vector<AddressRange> blocks;
        for (size_t i = 0, heap = 0; i < (seed < 2 ? 9000 : 400); ++i) {
            if (random() % 50 == 0) heap = 1 - heap;
            if (i % 1000 == 100) image.skip(Bytes{(1 << 20) + 64});
            const uint64_t size = i % 1000 == 200 ? 600'000 : 8 * (1 + random() % 20);
            const Address at = image.allocate(size, heap);
            blocks.push_back({at, at + Bytes{size}});
        }
        std::map<Address, std::vector<Address>> links;
        std::set<Address> used;
        const auto link = [&](AddressRange from) {
            const Address word = from.begin + Bytes{random() % (raw(from.size()) / 8) * 8};
            const AddressRange to = blocks[random() % blocks.size()];
            if (!used.insert(word).second) return;
            // Just past a block is in none.
            const Bytes offset{random() % 2 == 0 ? 0 : random() % (raw(to.size()) + 8)};
            image.point(word, to.begin + offset);
            if (offset < to.size()) links[from.begin].push_back(to.begin);
        };
        for (size_t i = 0; i < blocks.size() * (8 + seed) / 10; ++i) link(blocks[random() % blocks.size()]);
        for (int i = 0; i < 30; ++i) link(blocks[200]);
        std::map<std::string, std::set<Address>> reached;
        for (const std::string name : {"a", "b", "c"}) {
            const Address root = image.mapRoot(name);
            for (int i = 0; i < 6; ++i) link({root, root + DrawnImage::kPage});
            reached["mapping " + name] = naivelyReached(links, root);
        }
        image.scan();

        std::map<std::string, Bytes> exclusive;
        BlockTotal all;
        BlockTotal lost;
        for (const AddressRange block : blocks) {
            const auto roots =
                std::ranges::count_if(reached, [&](auto& it) { return it.second.contains(block.begin); });
            all += {1, block.size()};
            ASSERT_EQ(image.isLost(block.begin), roots == 0);
            if (roots == 0) lost += {1, block.size()};
            ASSERT_TRUE(roots == 0 || reached.at(image.rootOf(block.begin).name).contains(block.begin));
            if (roots == 1) exclusive[image.rootOf(block.begin).name] += block.size();
        }
        const PointerScan scan = summariseKinds(image.kinds, {});
        BlockTotal held;
        for (const HolderNode& holder : scan.holders) {
            if (holder.parent == HolderId::None) held += holder.held;
            if (holder.role != HolderRole::Mapping) continue;
            EXPECT_EQ(holder.exclusive, exclusive[holder.name]);
        }
        EXPECT_EQ(held, all);
        EXPECT_EQ(scan.scanned, all);
        EXPECT_EQ(scan.unreachable, lost);
        EXPECT_EQ(unpackPointerScan(packPointerScan(scan), scan.time), scan);
    }
}

TEST(BlockKinds, AListIsOneKindHoweverLong) {
    DrawnImage image;
    std::vector<Address> nodes;
    Address last = image.mapRoot("cache");
    Address text;
    for (int i = 0; i < 5000; ++i) {
        nodes.push_back(image.allocate(32));
        image.point(std::exchange(last, nodes.back()), nodes.back());
        image.put(text = image.allocate(24), "\x09some text");
        image.point(last + Bytes{8}, text + Bytes{1});
    }
    image.scan();
    EXPECT_EQ(image.kindOf(nodes.front()), image.kindOf(nodes.back()));
    EXPECT_EQ(image.titleOf(last), "32-byte block held by mapping cache");
    EXPECT_EQ(image.titleOf(text), "string held by mapping cache");
    EXPECT_EQ(image.kinds.heaviest().size(), 3);
}

TEST(BlockKinds, EntriesOfManySizesHaveOneKindForEachSize) {
    DrawnImage image;
    std::mt19937 random(1);
    const Address table = image.allocate(8 * 500);
    image.point(image.mapRoot("hash"), table);
    for (uint64_t bucket = 0; bucket < 500; ++bucket) {
        Address last = table + Bytes{8 * bucket};
        for (int i = 0; i < 8; ++i) {
            const Address entry = image.allocate(16 + random() % 10 * 16);
            image.point(std::exchange(last, entry), entry);
        }
    }
    image.scan();
    EXPECT_EQ(image.titleOf(table), "pointer table held by mapping hash");
    EXPECT_EQ(image.kinds.heaviest().size(), 12);
}

TEST(BlockKinds, ChainsAreBoundedAndTitlesDoNotDependOnThem) {
    DrawnImage image;
    std::mt19937 random(1);
    std::vector<Address> blocks{image.allocate(32)};
    image.point(image.mapRoot("tree"), blocks[0]);
    std::vector<uint64_t> sizes{32};
    for (size_t i = 1; i < 60'000; ++i) {
        sizes.push_back(16 + random() % 100 * 8);
        blocks.push_back(image.allocate(sizes.back()));
        image.point(blocks[(i - 1) / 2] + Bytes{i % 2 * 8}, blocks[i]);
    }
    image.scan();
    EXPECT_LT(image.kinds.holders.size(), 31'000);
    for (size_t i = 0; i < blocks.size(); ++i)
        ASSERT_EQ(image.titleOf(blocks[i]), std::to_string(sizes[i]) + "-byte block held by mapping tree");
}

TEST(BlockKinds, ADoubtfulPointerKeepsABlockButDoesNotNameItsHolder) {
    DrawnImage image;
    const Address block = image.allocate(128);
    const Address owner = image.allocate(16);
    const Address tagged = image.allocate(16);
    const Address record = image.allocate(40);
    const Address next = image.allocate(16);
    const Address stale = image.mapRoot("stale");
    const Address root = image.mapRoot("true");
    image.point(stale, block + Bytes{100});
    image.point(root, owner);
    image.point(owner, block);
    image.point(root + Bytes{8}, Address{raw(tagged) | uint64_t{0xfffa} << 48});
    image.point(root + Bytes{16}, record);
    image.put(record, "a name that comes first");
    image.point(record + Bytes{32}, next);
    image.scan();
    EXPECT_EQ(image.rootOf(block).name, "mapping true");
    EXPECT_EQ(image.rootOf(block).exclusive, image.rootOf(block).held.bytes - Bytes{128});
    EXPECT_FALSE(image.isLost(tagged));
    EXPECT_FALSE(image.isLost(next));
    EXPECT_EQ(image.titleOf(record), "40-byte block held by mapping true");
}

TEST(BlockKinds, DeadStackFreeMemoryTablesAndSharedMemoryHoldNothing) {
    DrawnImage image;
    std::array<Address, 7> blocks{};
    for (Address& block : blocks) block = image.allocate(32);
    const Address stack = image.mapRoot("[stack]", Bytes{8192});
    image.addThread({.systemId = 7,
                     .name = "worker-12",
                     .stackPointer = stack + Bytes{4096},
                     .registers = {raw(blocks[0])}});
    image.point(stack + Bytes{4096}, blocks[1]);
    image.point(stack + Bytes{4096 - 64}, blocks[2]);
    image.point(stack + Bytes{2048}, blocks[3]);
    image.point(DrawnImage::kHeap + Bytes{1 << 20}, blocks[4]);
    const Address table = image.mapRoot("table");
    image.heaps[0].tables = {{table, table + DrawnImage::kPage}};
    image.point(table, blocks[5]);
    image.point(image.mapRoot("shared", DrawnImage::kPage, false), blocks[6]);
    image.scan();
    for (size_t i = 0; i < blocks.size(); ++i)
        EXPECT_EQ(image.rootOf(blocks[i]).name, i < 3 ? "thread worker-#" : "no pointer found") << i;
}

TEST(BlockKinds, ACoroutinesStackIsNotCutOff) {
    DrawnImage image;
    const Address block = image.allocate(32);
    const Address stacks = image.mapRoot("", Bytes{8192});
    image.addThread({.systemId = 7, .stackPointer = stacks + Bytes{8000}});
    image.point(stacks, block);
    image.scan();
    EXPECT_EQ(image.rootOf(block).name, "anonymous memory");
}

TEST(BlockKinds, GlibcsOldLinksAreNoPointersButAListThroughLastWordsIs) {
    DrawnImage image;
    image.heaps[0].allocator = "glibc";
    const Address reused = image.allocate(24);
    const Address neighbour = image.allocate(24);
    const Address listed = image.allocate(24);
    image.point(image.mapRoot("list"), reused + Bytes{8});
    image.point(reused, neighbour + Bytes{16});
    image.point(reused + Bytes{16}, listed + Bytes{16});
    image.scan();
    EXPECT_TRUE(image.isLost(neighbour));
    EXPECT_FALSE(image.isLost(listed));
}

TEST(BlockKinds, WhatCannotBeReadIsCountedAndTheRestIsScanned) {
    DrawnImage image;
    const Address large = image.allocate(10 * 4096);
    const Address hidden = image.allocate(16);
    const Address found = image.allocate(16);
    image.point(image.mapRoot("root"), large);
    image.point(large + Bytes{3 * 4096}, hidden);
    image.point(large + Bytes{4 * 4096}, found);
    image.unreadable = {large + Bytes{3 * 4096}, large + Bytes{4 * 4096}};
    image.scan();
    EXPECT_EQ(image.kinds.unreadable, Bytes{4096});
    EXPECT_TRUE(image.isLost(hidden));
    EXPECT_FALSE(image.isLost(found));
}

TEST(BlockKinds, ContentsAreKeptOnlyOnRequest) {
    DrawnImage image;
    const Address block = image.allocate(16);
    image.put(block, "password=hunter2");
    image.scan();
    EXPECT_EQ(image.titleOf(block), "string, no pointer found");
    for (const HolderNode& holder : image.kinds.holders) EXPECT_THAT(holder.contents, ElementsAre());
    image.scan({.keepsContents = true});
    EXPECT_THAT(image.kinds.holders[raw(image.kindOf(block))].contents, ElementsAre("password=hunter2"));
}

TEST(BlockKinds, AForgedScanIsDamage) {
    const PointerScan loop{.holders = {{.parent = HolderId{0}}}};
    EXPECT_THROW(unpackPointerScan(packPointerScan(loop), {}), Damage);
    const PointerScan stray{.sites = {{.root = HolderId{3}}}};
    EXPECT_THROW(unpackPointerScan(packPointerScan(stray), {}), Damage);
}

}  // namespace
}  // namespace heapscape::recorder
