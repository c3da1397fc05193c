#include "recorder/inspect/mimalloc_walker.h"

#include <algorithm>

#include "analysis/base/large_vector.h"
#include "recorder/inspect/mimalloc_options.h"
#include "recorder/inspect/mimalloc_pages.h"

namespace heapscape::recorder {
namespace {

// Up to here, it is quicker to fetch a page whole than to follow its lists from one read to the next.
constexpr Bytes kLargestFetchedBlock{1024};

class MimallocLister {
public:
    MimallocLister(const ProcessImage& image, Disagreements& disagreements, FoundHeap& heap)
        : disagreements_(disagreements), heap_(heap), memory_(image) {}

    // `delayed` are the blocks of this page that wait on their heap's list.
    void add(const MimallocPage& page, std::span<const Address> delayed) {
        isFree_.assign(page.capacity, 0);
        const bool hasLists =
            page.free != Address{} || page.freedByOwner != Address{} || page.freedByOthers != Address{};
        bytes_ = hasLists && page.blockSize <= kLargestFetchedBlock ? memory_.view(page.made())
                                                                    : std::span<const std::byte>{};
        const uint64_t free = markList(page, page.free) + markList(page, page.freedByOwner);
        uint64_t waiting = markList(page, page.freedByOthers);
        for (const Address block : delayed) {
            if (page.isBlock(block) &&
                std::exchange(isFree_[raw(block - page.start) / raw(page.blockSize)], 1) == 0)
                ++waiting;
        }
        if (free + page.used != page.capacity) {
            disagreements_.add(fmt::format("the page at {:#x} counts {} free blocks, but lists {}",
                                           raw(page.start), page.capacity - page.used, free));
        }
        heap_.cachedBlocks += waiting;
        heap_.cachedBytes += Bytes{waiting * raw(page.blockSize)};
        for (uint64_t i = 0; i < page.capacity; ++i) {
            if (isFree_[i] == 0)
                heap_.blocks.emplace_back(page.start + Bytes{i * raw(page.blockSize)}, page.blockSize,
                                          ArenaId::None);
        }
    }

private:
    // Stops at a block that is marked already: while one list is joined to another, both lead there.
    uint64_t markList(const MimallocPage& page, Address block) {
        uint64_t count = 0;
        for (; block != Address{}; ++count) {
            if (!page.isBlock(block)) {
                // However many threads there are, they cannot explain that of the first lists that are tried.
                if (++strayLists_ > 2 && followedLinks_ == 0)
                    throw BrokenHeap(
                        "its free lists are encoded, as in a secure or debug build, which cannot be walked");
                disagreements_.add(
                    fmt::format("a free list leads out of the page at {:#x}", raw(page.start)));
                break;
            }
            followedLinks_ += count != 0 ? 1 : 0;
            const uint64_t offset = raw(block - page.start);
            if (std::exchange(isFree_[offset / raw(page.blockSize)], 1) != 0) break;
            if (bytes_.empty()) {
                block = memory_.pointer(block).value_or(Address{});
            } else {
                std::memcpy(&block, bytes_.data() + offset, sizeof block);
            }
        }
        return count;
    }

    Disagreements& disagreements_;
    FoundHeap& heap_;
    MemoryReader memory_;
    std::span<const std::byte> bytes_;
    std::vector<uint8_t> isFree_;
    uint64_t followedLinks_ = 0;
    uint64_t strayLists_ = 0;
};

std::vector<AddressRange> unitedAndMapped(const ProcessImage& image, std::vector<AddressRange> ranges) {
    std::ranges::sort(ranges, {}, &AddressRange::begin);
    std::vector<AddressRange> united;
    for (const AddressRange range : ranges) {
        if (!united.empty() && range.begin <= united.back().end) {
            united.back().end = std::max(united.back().end, range.end);
        } else if (range.begin < range.end) {
            united.push_back(range);
        }
    }
    std::vector<AddressRange> mapped;
    for (const AddressRange range : united)
        std::ranges::copy(mappedParts(image, range), std::back_inserter(mapped));
    return mapped;
}

// The tables lie within mimalloc's memory, and the regions are what they leave of it.
void listMimallocRegions(const ProcessImage& image, MimallocMemory& found, FoundHeap& heap) {
    heap.tables = unitedAndMapped(image, std::move(found.tables));
    auto table = heap.tables.begin();
    for (AddressRange rest : unitedAndMapped(image, std::move(found.owned))) {
        while (rest.begin < rest.end) {
            while (table != heap.tables.end() && table->end <= rest.begin) ++table;
            const Address end = table == heap.tables.end() ? rest.end : std::min(rest.end, table->begin);
            if (rest.begin < end) heap.regions.push_back({{rest.begin, end}});
            rest.begin = end == rest.end ? end : table->end;
        }
    }
}

}  // namespace

std::optional<FoundHeap> walkMimalloc(const ProcessImage& image) {
    const std::vector<ImageModule> modules = loadedModules(image);
    Disagreements disagreements(image);
    StepBudget budget(image);
    MimallocMemory found;
    readMimallocSegments(image, modules, found, disagreements, budget);
    readMimallocPageMap(image, modules, found, disagreements, budget);
    if (found.module == nullptr) return std::nullopt;

    FoundHeap heap{.allocator = "mimalloc", .path = found.module->path};
    listMimallocRegions(image, found, heap);
    std::ranges::sort(found.pages, {}, &MimallocPage::start);
    std::ranges::sort(found.delayed);
    size_t used = 0;
    for (const MimallocPage& page : found.pages) {
        budget.spend(page.capacity);
        used += page.used;
    }
    analysis::reserveLarge(heap.blocks, used + used / 1024);

    MimallocLister lister(image, disagreements, heap);
    auto region = heap.regions.begin();
    Address listedUpTo{};
    for (const MimallocPage& page : found.pages) {
        const AddressRange made = page.made();
        while (region != heap.regions.end() && region->range.end <= made.begin) ++region;
        if (made.begin < listedUpTo || region == heap.regions.end() || made.begin < region->range.begin ||
            made.end > region->range.end) {
            disagreements.add(
                fmt::format("the page at {:#x} overlaps another, or is not mapped", raw(made.begin)));
            continue;
        }
        lister.add(page, {std::ranges::lower_bound(found.delayed, made.begin),
                          std::ranges::lower_bound(found.delayed, made.end)});
        listedUpTo = made.end;
    }
    describeMimalloc(image, *found.module, heap);
    disagreements.warn(heap);
    return heap;
}

}  // namespace heapscape::recorder
