// mimalloc 3. A global points to a map of two levels, which leads from each slice to its page's record. The
// first entry of the upper level leads to just behind that level, which tells the map from other memory.
#include <algorithm>
#include <array>
#include <set>

#include "recorder/inspect/mimalloc_pages.h"

namespace heapscape::recorder {
namespace {

constexpr uint64_t kSlicesInSubmap = 8192;
constexpr Bytes kLongestMapHeader{128};
constexpr Bytes kShortestUpperLevel{8 << 10};
constexpr Bytes kLongestUpperLevel{(4 << 20) + (64 << 10)};
constexpr uint64_t kSlicesInArenaChunk = 512;

using PageRecord = std::array<uint64_t, 20>;

// Which words of a record hold what. `used`, `capacity` and `reserved` count in quarters of words.
struct PageLayout {
    size_t start, blockSize, free, freedByOwner, freedByOthers, used, capacity, reserved;
    bool startIsRelative = false;  // a count of words from the record, in 32 bits

    MimallocPage read(Address recordAt, const PageRecord& record) const {
        const auto quarter = [&](size_t at) { return static_cast<uint16_t>(record[at / 4] >> at % 4 * 16); };
        return {startIsRelative ? recordAt + Bytes{8 * (record[start] & UINT32_MAX)} : Address{record[start]},
                Bytes{record[blockSize]},
                quarter(reserved),
                quarter(capacity),
                quarter(used),
                Address{record[free]},
                Address{record[freedByOwner]},
                Address{record[freedByOthers] & ~uint64_t{3}}};
    }
};
constexpr PageLayout kPageLayouts[] = {
    {6, 5, 1, 3, 4, 8, 9, 10},        // 3.1 to 3.3
    {6, 5, 1, 3, 4, 8, 9, 10, true},  // 3.4
    {1, 4, 2, 3, 8, 20, 24, 25},      // 3.7
    {1, 4, 2, 3, 8, 20, 28, 29},      // 3.7, with records at aligned addresses
};

// The slices that the map enters under one record.
struct MappedPage {
    AddressRange slices;
    Address recordAt;
    PageRecord record;

    // A huge page is entered only as far as a pointer to its block can lie, and a page's end may be spare.
    bool suits(const MimallocPage& page) const {
        return page.isSound() && slices.contains(page.start) &&
               slices.end < page.start + Bytes{page.reserved * raw(page.blockSize)} + page.blockSize +
                                kMimallocSlice + kMimallocSlice;
    }
};

class PageMapReader {
public:
    PageMapReader(const ProcessImage& image, MimallocMemory& found, Disagreements& disagreements,
                  StepBudget& budget)
        : image_(image), found_(found), disagreements_(disagreements), budget_(budget), memory_(image) {}

    void read(const ImageModule& module) {
        std::set<Address> aligned;
        for (const AddressRange range : module.variables) {
            memory_.forEachWord(range, [&](Address, uint64_t value) {
                if (value % 4096 == 0 && !image_.writtenIn({Address{value}, Address{value + 8}}).empty())
                    aligned.insert(Address{value});
            });
        }
        for (const Address map : aligned) {
            const std::optional<AddressRange> upper = upperLevelAt(map);
            if (!upper || !seen_.insert(map).second || !readPages(*upper)) continue;
            found_.module = &module;
            found_.tables.push_back({map, upper->end + Bytes{8 * kSlicesInSubmap}});
            for (const Address at : aligned) tryAsArena(at);
        }
    }

private:
    std::optional<AddressRange> upperLevelAt(Address map) {
        for (Address first = map; first < map + kLongestMapHeader; first += Bytes{8}) {
            const Address end = memory_.pointer(first).value_or(Address{});
            if (raw(end) % 4096 == 0 && end >= map + kShortestUpperLevel && end <= map + kLongestUpperLevel)
                return AddressRange{first, end};
        }
        return std::nullopt;
    }

    // Nothing unless every entry could be a map's.
    std::vector<MappedPage> listPages(AddressRange upper, std::vector<AddressRange>& submaps) {
        std::vector<MappedPage> pages;
        MemoryReader entries(image_);
        for (const AddressRange part : image_.writtenIn(upper)) {
            for (Address entry = part.begin; entry < part.end; entry += Bytes{8}) {
                budget_.spend(1);
                const Address submap = entries.pointer(entry).value_or(Address{});
                if (submap == Address{}) continue;
                if (raw(submap) % 4096 != 0 || image_.mappingAt(submap) == nullptr) return {};
                if (entry != upper.begin) submaps.push_back({submap, submap + Bytes{8 * kSlicesInSubmap}});
                if (!listSubmap(submap, raw(entry - upper.begin) / 8 * kSlicesInSubmap, pages)) return {};
            }
        }
        return pages;
    }

    bool listSubmap(Address submap, uint64_t firstSlice, std::vector<MappedPage>& pages) {
        for (const AddressRange part : image_.writtenIn({submap, submap + Bytes{8 * kSlicesInSubmap}})) {
            for (Address entry = part.begin; entry < part.end; entry += Bytes{8}) {
                budget_.spend(1);
                const Address recordAt = memory_.pointer(entry).value_or(Address{});
                const Address slice{(firstSlice + raw(entry - submap) / 8) * raw(kMimallocSlice)};
                // Null is entered under an empty page.
                if (recordAt == Address{} || slice == Address{}) continue;
                if (!pages.empty() && pages.back().recordAt == recordAt && pages.back().slices.end == slice) {
                    pages.back().slices.end += kMimallocSlice;
                    continue;
                }
                const std::optional<PageRecord> record = memory_.get<PageRecord>(recordAt);
                if (!record || image_.mappingAt(slice) == nullptr) {
                    if (pages.empty()) return false;
                    continue;
                }
                budget_.spend(sizeof(MappedPage));
                pages.push_back({{slice, slice + kMimallocSlice}, recordAt, *record});
            }
        }
        return true;
    }

    bool readPages(AddressRange upper) {
        std::vector<AddressRange> submaps;
        const std::vector<MappedPage> mapped = listPages(upper, submaps);
        // Whatever the layout, many records lie in their pages or point there.
        const auto isOfItsPage = [](const MappedPage& it) {
            return it.slices.contains(it.recordAt) || std::ranges::any_of(it.record, [&](uint64_t word) {
                       return it.slices.contains(Address{word});
                   });
        };
        if (4 * static_cast<size_t>(std::ranges::count_if(mapped, isOfItsPage)) <= mapped.size())
            return false;

        const auto suited = [&](const PageLayout& layout) {
            return static_cast<size_t>(std::ranges::count_if(
                mapped, [&](const MappedPage& it) { return it.suits(layout.read(it.recordAt, it.record)); }));
        };
        const PageLayout& layout = *std::ranges::max_element(kPageLayouts, {}, suited);
        if (2 * suited(layout) <= mapped.size())
            throw BrokenHeap("its pages are not laid out as in the releases from 3.1 to 3.4, or in 3.7");
        for (const MappedPage& it : mapped) {
            const MimallocPage page = layout.read(it.recordAt, it.record);
            if (!it.suits(page)) {
                disagreements_.add(
                    fmt::format("the page at {:#x} does not agree with its record", raw(it.slices.begin)));
                continue;
            }
            found_.pages.push_back(page);
            const uint64_t end =
                raw(page.start) + page.reserved * raw(page.blockSize) + raw(image_.facts().pageSize) - 1;
            found_.owned.push_back({it.slices.begin, Address{end - end % raw(image_.facts().pageSize)}});
            // The record names its arena, which no global need do.
            for (const uint64_t word : it.record) {
                if (word % 4096 == 0 && Address{word} < it.slices.begin) tryAsArena(Address{word});
            }
        }
        found_.tables.insert(found_.tables.end(), submaps.begin(), submaps.end());
        return true;
    }

    // Pages are cut from arenas, where the memory of those that are gone waits to be purged. An arena begins
    // with where its memory came from and its owner. Soon after come its slices, and how many hold its own
    // tables.
    void tryAsArena(Address at) {
        if (!arenasTried_.insert(at).second) return;
        const auto words = memory_.get<std::array<uint64_t, 8>>(at);
        if (!words || image_.mappingAt(Address{(*words)[3]}) == nullptr) return;
        for (size_t i = 4; i + 1 < words->size(); ++i) {
            const uint64_t slices = (*words)[i];
            const uint64_t own = (*words)[i + 1];
            if (slices % kSlicesInArenaChunk != 0 || slices > UINT32_MAX || own == 0 || own > slices / 4)
                continue;
            // In 3.7 records of pages come first, and the arena names its start.
            const Address named{(*words)[i - 1]};
            const Address begin = raw(at - named) < own * raw(kMimallocSlice) ? named : at;
            found_.owned.push_back({begin, begin + Bytes{slices * raw(kMimallocSlice)}});
            found_.tables.push_back({begin, begin + Bytes{own * raw(kMimallocSlice)}});
            return;
        }
    }

    const ProcessImage& image_;
    MimallocMemory& found_;
    Disagreements& disagreements_;
    StepBudget& budget_;
    MemoryReader memory_;
    std::set<Address> seen_;
    std::set<Address> arenasTried_;
};

}  // namespace

void readMimallocPageMap(const ProcessImage& image, const std::vector<ImageModule>& modules,
                         MimallocMemory& found, Disagreements& disagreements, StepBudget& budget) {
    PageMapReader reader(image, found, disagreements, budget);
    for (const ImageModule& module : modules) reader.read(module);
}

}  // namespace heapscape::recorder
