#include "recorder/inspect/block_index.h"

#include <algorithm>
#include <bit>

namespace heapscape::recorder {
namespace {

// A span ends at a wider gap or a larger block, either of which would make its buckets coarse.
constexpr Bytes kWidestStepInSpan{1 << 20};
constexpr size_t kMostBlocksInSpan = 1 << 18;
constexpr size_t kBlocksInBucket = 2;
constexpr unsigned kLeastAddressBits = 47;

}  // namespace

BlockIndex::BlockIndex(std::span<const FoundHeap> heaps) : heaps_(heaps) {
    std::vector<std::span<const FoundBlock>> rests;
    for (const FoundHeap& heap : heaps) {
        firstNumbers_.push_back(firstNumbers_.back() + heap.blocks.size());
        rests.emplace_back(heap.blocks);
    }
    if (size() > kMostBlocks)
        throw Error("the heap", "it has too many blocks to scan for pointers", "add --no-scan");
    buckets_.reserve(size() / kBlocksInBucket);
    const auto nextIn = [](std::span<const FoundBlock> rest) {
        return rest.empty() ? Address{UINT64_MAX} : rest.front().address;
    };
    for (size_t left = size(); left != 0;) {
        const auto lowest = std::ranges::min_element(rests, {}, [&](std::span<const FoundBlock> rest) {
            return std::pair(rest.empty(), nextIn(rest));
        });
        const std::span<const FoundBlock> rest = std::exchange(*lowest, {});
        const Address otherHeap = nextIn(std::ranges::min(rests, {}, nextIn));
        size_t count = 1;
        while (count < std::min(rest.size(), kMostBlocksInSpan) && rest[count].address < otherHeap &&
               rest[count].range().end - rest[count - 1].address <= kWidestStepInSpan)
            ++count;
        const auto heap = static_cast<size_t>(lowest - rests.begin());
        addSpan(rest.first(count), firstNumbers_[heap + 1] - rest.size(), heaps[heap].allocator == "glibc");
        *lowest = rest.subspan(count);
        left -= count;
    }
    addressMask_ = (uint64_t{1} << kLeastAddressBits) - 1;
    while (!spans_.empty() && raw(spans_.back().range.end) > addressMask_)
        addressMask_ = addressMask_ << 1 | 1;
}

void BlockIndex::addSpan(std::span<const FoundBlock> blocks, size_t firstNumber, bool isGlibc) {
    const AddressRange range{blocks.front().address, blocks.back().range().end};
    const uint64_t length = raw(range.size());
    const auto shift = static_cast<unsigned>(std::bit_width(length / (blocks.size() / kBlocksInBucket + 1)));
    spans_.push_back({range, blocks.data(), static_cast<uint32_t>(firstNumber),
                      static_cast<uint32_t>(buckets_.size()), shift, isGlibc});
    spanBegins_.push_back(range.begin);
    uint32_t block = 0;
    for (uint64_t bucket = 0; bucket <= (length >> shift) + 1; ++bucket) {
        while (block + 1 < blocks.size() && raw(blocks[block + 1].address - range.begin) <= bucket << shift)
            ++block;
        buckets_.push_back(block);
    }
    for (uint64_t step = 0; step <= std::min<uint64_t>((length >> kFilterShift) + 1, kFilterBits); ++step)
        filter_.set(filterBit(range.begin + Bytes{std::min(step << kFilterShift, length)}));
}

const FoundBlock& BlockIndex::operator[](BlockNumber number) const {
    size_t heap = 0;
    while (raw(number) >= firstNumbers_[heap + 1]) ++heap;
    return heaps_[heap].blocks[raw(number) - firstNumbers_[heap]];
}

// Without branches, since pointers go anywhere.
const BlockIndex::Span* BlockIndex::spanAt(Address address) const {
    if (spans_.empty()) return nullptr;
    size_t first = 0;
    for (size_t count = spans_.size(); count > 1; count -= count / 2)
        first += raw(spanBegins_[first + count / 2]) <= raw(address) ? count / 2 : 0;
    return spans_[first].range.contains(address) ? &spans_[first] : nullptr;
}

const uint32_t* BlockIndex::bucketAt(const Span& span, Address address) const {
    return &buckets_[span.firstBucket + (raw(address - span.range.begin) >> span.bucketShift)];
}

BlockIndex::Hit BlockIndex::search(const Span& span, const uint32_t* bucket, Address address) {
    uint32_t first = bucket[0];
    for (uint32_t count = bucket[1] - first + 1; count > 1; count -= count / 2)
        first += raw(span.blocks[first + count / 2].address) <= raw(address) ? count / 2 : 0;
    const FoundBlock& block = span.blocks[first];
    if (address >= block.range().end) return {};
    return {&block, BlockNumber{span.firstNumber + first},
            span.isGlibc && address + Bytes{sizeof address} == block.range().end};
}

BlockIndex::Hit BlockIndex::find(Address address) const {
    const Span* span = spanAt(address);
    return span == nullptr ? Hit{} : search(*span, bucketAt(*span, address), address);
}

void BlockIndex::find(std::span<const Address> addresses, std::span<Hit, kBatch> hits) const {
    std::array<const Span*, kBatch> spans{};
    std::array<const uint32_t*, kBatch> buckets{};
    for (size_t i = 0; i < addresses.size(); ++i) {
        spans[i] = spanAt(addresses[i]);
        if (spans[i] != nullptr) __builtin_prefetch(buckets[i] = bucketAt(*spans[i], addresses[i]));
    }
    for (size_t i = 0; i < addresses.size(); ++i) {
        if (spans[i] == nullptr) continue;
        __builtin_prefetch(&spans[i]->blocks[buckets[i][0]]);
        __builtin_prefetch(&spans[i]->blocks[buckets[i][1]]);
    }
    for (size_t i = 0; i < addresses.size(); ++i)
        hits[i] = spans[i] == nullptr ? Hit{} : search(*spans[i], buckets[i], addresses[i]);
}

}  // namespace heapscape::recorder
