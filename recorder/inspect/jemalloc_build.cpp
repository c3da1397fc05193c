#include "recorder/inspect/jemalloc_build.h"

#include <set>

namespace heapscape::recorder {
namespace {

constexpr uint64_t kBaseAlignment = 2 << 20;
constexpr uint64_t kFarthestArena = 256 << 10;  // into its block
constexpr Bytes kLongestBaseHeader{2048};       // up to the link to the newest block

struct BaseBlockHeader {
    Bytes size;
    Address older;
    JemallocRecord rest;
};

std::optional<BaseBlockHeader> baseBlockAt(const ProcessImage& image, MemoryReader& memory, Address at) {
    if (raw(at) % kBaseAlignment != 0 || image.writtenIn({at, at + Bytes{8}}).empty()) return std::nullopt;
    const std::optional<BaseBlockHeader> block = memory.get<BaseBlockHeader>(at);
    if (!block || raw(block->size) % kBaseAlignment != 0 || raw(block->size) - 1 >= uint64_t{1} << 40 ||
        (block->rest.bits & 0x1fff) != 0xfff)
        return std::nullopt;
    // A thread may have been stopped between taking from the rest's address and from its size.
    const AddressRange range{at, at + block->size};
    if (block->rest.address <= at || block->rest.address > range.end ||
        block->rest.size >= raw(block->size) || mappedParts(image, range) != std::vector{range})
        return std::nullopt;
    return block;
}

}  // namespace

Bytes JemallocBuild::classSize(unsigned sizeClass) const {
    // Evenly spaced up to 64, and then four to each doubling.
    const unsigned classOf64 = hasStepsOf8 ? 7 : 4;
    if (sizeClass <= classOf64)
        return Bytes{hasStepsOf8 ? 8 * (sizeClass + 1) : std::max(8U, 16 * sizeClass)};
    const unsigned above = sizeClass - classOf64;
    return Bytes{uint64_t{4 + above % 4} << (4 + above / 4)};
}

JemallocBases::JemallocBases(const ProcessImage& image, const ImageModule& module, StepBudget& budget) {
    MemoryReader variables(image);
    MemoryReader memory(image);
    std::set<uint64_t> tried;
    for (const AddressRange range : module.variables) {
        variables.forEachWord(range, [&](Address, uint64_t value) {
            const uint64_t block = value / kBaseAlignment * kBaseAlignment;
            if (value % 64 == 0 && value - block - 1 < kFarthestArena &&
                image.mappingAt(Address{block}) != nullptr && tried.insert(block).second)
                addChain(image, memory, Address{block}, budget);
        });
    }
    if (blocks_.empty()) return;
    for (const AddressRange range : module.variables) {
        variables.forEachWord(range, [&](Address variable, uint64_t value) {
            if (value % 16 == 0 && at(Address{value}) != nullptr)
                links_.push_back({variable, Address{value}});
        });
    }
}

// The first block holds the head of its chain, at a place that depends on the size of a mutex.
void JemallocBases::addChain(const ProcessImage& image, MemoryReader& memory, Address first,
                             StepBudget& budget) {
    const std::optional<BaseBlockHeader> header = baseBlockAt(image, memory, first);
    if (!header || header->older != Address{}) return;
    for (Address head = first + Bytes{sizeof *header}; head < first + kLongestBaseHeader; head += Bytes{8}) {
        std::vector<AddressRange> chain;
        Address next = memory.pointer(head).value_or(Address{});
        while (const std::optional<BaseBlockHeader> block = baseBlockAt(image, memory, next)) {
            budget.spend(256);
            chain.push_back({next, next + block->size});
            next = block->older;
        }
        if (chain.empty() || chain.back().begin != first) continue;
        for (const AddressRange range : chain) {
            const auto above = blocks_.lower_bound(range.begin);
            if (at(range.begin) != nullptr || (above != blocks_.end() && above->first < range.end))
                throw BrokenHeap(fmt::format("its table at {:#x} overlaps another", raw(range.begin)));
            blocks_[range.begin] = {range, first};
        }
        return;
    }
}

const JemallocBases::Block* JemallocBases::at(Address address) const {
    auto above = blocks_.upper_bound(address);
    return above != blocks_.begin() && (--above)->second.range.contains(address) ? &above->second : nullptr;
}

JemallocBuild JemallocBases::build(MemoryReader& memory) const {
    const JemallocRecord record =
        memory.get<BaseBlockHeader>(blocks_.begin()->first).value_or(BaseBlockHeader{}).rest;
    for (const bool isBefore53 : {false, true}) {
        for (const bool hasStepsOf8 : {false, true}) {
            JemallocBuild build;
            build.isBefore53 = isBefore53;
            build.hasStepsOf8 = hasStepsOf8;
            if (build.classOf(record) == build.classCount() && build.isActive(record)) return build;
        }
    }
    throw BrokenHeap("its records are not laid out as those of releases 5.1 to 5.4 are");
}

}  // namespace heapscape::recorder
