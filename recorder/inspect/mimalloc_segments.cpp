// mimalloc 2. A segment is aligned to 32 MiB, and has a cookie: its address, XORed with a random number from
// mimalloc's globals. Its header ends with a few counts, and then come the records of its slices. Releases
// differ in what precedes the counts, so those are found by their agreement with each other.
#include <algorithm>
#include <array>
#include <set>

#include "recorder/inspect/mimalloc_pages.h"

namespace heapscape::recorder {
namespace {

constexpr uint64_t kSegmentBytes = 32 << 20;
constexpr uint64_t kSegmentBytesOfVersion1 = 4 << 20;
constexpr Bytes kLongestSegmentHeader{512};
constexpr Bytes kLongestHeapHeader{4096};
constexpr uint32_t kSizeOfHugeBlocks = uint32_t{1} << 31;  // stands for any above

struct SegmentCounts {
    uint64_t slices;
    uint64_t headerSlices;
    uint32_t kind, padding;
    uint64_t records;
    uint64_t thread;  // 0 once it is abandoned

    // A huge segment has no more records than another. Early releases have segments of twice the size.
    bool agree() const {
        const uint64_t usual = kSegmentBytes / raw(kMimallocSlice);
        return records == std::min(slices, usual) || records == std::min(slices, 2 * usual);
    }
};

struct SliceBefore214 {
    uint32_t slices, backToFirst;
    uint16_t flags, capacity, reserved, moreFlags;
    Address free;
    uint32_t used, blockSize;
    Address freedByOwner;
    uint64_t freedByOthers;  // with two bits of state
    Address heap;
    uint64_t links[3];
};

struct SliceFrom214 {
    uint32_t slices, backToFirst;
    uint16_t flags, capacity, reserved, moreFlags;
    Address free, freedByOwner;
    uint16_t used, padding[3];
    uint64_t blockSize;
    Address start;
    uint64_t freedByOthers;
    Address heap;
    uint64_t links[3];
};

// Before 2.1.4 a page does not say where its first block lies. These are the rules of one release or another.
using StartRule = uint64_t (*)(uint64_t blockSize);
constexpr StartRule kStartRules[] = {
    [](uint64_t size) -> uint64_t { return size <= 1024 ? 384 : 0; },
    [](uint64_t size) -> uint64_t { return size <= 64    ? 3 * size
                                           : size <= 512 ? size
                                                         : 0; },
    [](uint64_t size) -> uint64_t { return size <= 1024 ? 128 : 0; },
    [](uint64_t) -> uint64_t { return 0; },
};

struct FoundSegment {
    Address begin;
    SegmentCounts counts;
    Address records;
    uint64_t secret;  // cookie ^ begin
    uint64_t pagesInUse;
};

// A page, and the slices that it must fit.
struct SlicedPage {
    MimallocPage page;
    AddressRange slices;

    bool isSound() const {
        return page.isSound() && slices.contains(page.start) &&
               page.reserved == static_cast<uint16_t>(raw(slices.end - page.start) / raw(page.blockSize));
    }
};

class SegmentReader {
public:
    SegmentReader(const ProcessImage& image, MimallocMemory& found, Disagreements& disagreements,
                  StepBudget& budget)
        : image_(image), found_(found), disagreements_(disagreements), budget_(budget), memory_(image) {}

    void read(const std::vector<ImageModule>& modules) {
        std::vector<FoundSegment> segments;
        forEachAligned(kSegmentBytes, [&](Address at) { findCounts(at, segments); });
        std::map<uint64_t, const ImageModule*> owners;
        for (const FoundSegment& segment : segments) owners[segment.secret] = nullptr;
        findOwners(modules, owners);

        Address inUseUpTo{};
        for (const FoundSegment& segment : segments) {
            // A huge block may lie over the header of a segment that is gone.
            if (owners[segment.secret] == nullptr || segment.begin < inUseUpTo) continue;
            found_.module = owners[segment.secret];
            const AddressRange range = readSegment(segment);
            if (segment.pagesInUse != 0) inUseUpTo = range.end;
        }
        if (found_.module == nullptr) return refuseVersion1(modules);
        placeFirstBlocks();
        for (const SlicedPage& sliced : pages_) {
            if (sliced.isSound()) {
                found_.pages.push_back(sliced.page);
            } else {
                disagreements_.add(fmt::format("the page at {:#x} does not agree with its record",
                                               raw(sliced.slices.begin)));
            }
        }
        findArenas(*found_.module);
    }

private:
    template <typename Visit>
    void forEachAligned(uint64_t alignment, Visit&& visit) const {
        for (const AddressRange run : image_.facts().written) {
            for (Address at{(raw(run.begin) + alignment - 1) / alignment * alignment}; at < run.end;
                 at += Bytes{alignment})
                visit(at);
        }
    }

    // The cookie comes right before the counts, or before two links. The count of pages comes before the
    // cookie.
    void findCounts(Address begin, std::vector<FoundSegment>& segments) {
        for (Address at = begin + Bytes{32}; at < begin + kLongestSegmentHeader; at += Bytes{8}) {
            SegmentCounts counts = memory_.get<SegmentCounts>(at).value_or(SegmentCounts{});
            // Early releases have these two the other way round.
            if (!counts.agree()) std::swap(counts.records, counts.thread);
            if (!counts.agree() || counts.headerSlices == 0 || counts.headerSlices >= counts.records ||
                counts.kind > 1 || counts.slices > UINT32_MAX ||
                memory_.get<uint32_t>(at + Bytes{sizeof counts}) != counts.headerSlices)
                continue;
            for (const Address cookie : {at - Bytes{8}, at - Bytes{24}})
                segments.push_back({begin, counts, at + Bytes{sizeof counts},
                                    memory_.word(cookie).value_or(0) ^ raw(begin),
                                    memory_.word(cookie - Bytes{8}).value_or(0)});
            return;
        }
    }

    // Which module has each random number. One that could be an address, or the XOR of two, proves nothing.
    void findOwners(const std::vector<ImageModule>& modules, std::map<uint64_t, const ImageModule*>& owners) {
        std::erase_if(owners, [](const auto& it) { return it.first >> 47 == 0; });
        if (owners.empty()) return;
        for (const ImageModule& module : modules) {
            for (const AddressRange range : module.variables) {
                memory_.forEachWord(range, [&](Address, uint64_t value) {
                    if (value >> 47 == 0) return;
                    if (const auto owner = owners.find(value); owner != owners.end()) owner->second = &module;
                });
            }
        }
    }

    void refuseVersion1(const std::vector<ImageModule>& modules) {
        std::map<uint64_t, const ImageModule*> owners;
        forEachAligned(kSegmentBytesOfVersion1, [&](Address begin) {
            for (Address at = begin; at < begin + kLongestSegmentHeader; at += Bytes{8}) {
                // There the size of the segment and that of its header come before the cookie.
                if (memory_.word(at) == kSegmentBytesOfVersion1)
                    owners[memory_.word(at + Bytes{16}).value_or(0) ^ raw(begin)] = nullptr;
            }
        });
        findOwners(modules, owners);
        if (std::ranges::any_of(owners, [](const auto& it) { return it.second != nullptr; }))
            throw BrokenHeap("its segments are those of version 1, and only versions 2 and 3 can be walked");
    }

    AddressRange readSegment(const FoundSegment& segment) {
        const SegmentCounts& counts = segment.counts;
        const AddressRange range{segment.begin, segment.begin + Bytes{counts.slices * raw(kMimallocSlice)}};
        found_.owned.push_back(range);
        if (segment.pagesInUse == 0) return range;
        const Bytes header{counts.headerSlices * raw(kMimallocSlice)};
        found_.tables.push_back({segment.begin, segment.begin + header});

        // The header is entered as a page of one block.
        if (memory_.get<SliceFrom214>(segment.records).value_or(SliceFrom214{}).blockSize == raw(header)) {
            readSlices<SliceFrom214>(segment, range);
        } else if (memory_.get<SliceBefore214>(segment.records).value_or(SliceBefore214{}).blockSize ==
                   raw(header)) {
            readSlices<SliceBefore214>(segment, range);
        } else {
            throw BrokenHeap(fmt::format("the segment at {:#x} is not laid out as in any known release",
                                         raw(segment.begin)));
        }
        return range;
    }

    template <typename Slice>
    void readSlices(const FoundSegment& segment, AddressRange range) {
        const SegmentCounts& counts = segment.counts;
        uint64_t inUse = 0;
        for (uint64_t index = counts.headerSlices; index < counts.records;) {
            const Slice slice =
                memory_.get<Slice>(segment.records + Bytes{index * sizeof(Slice)}).value_or(Slice{});
            if (slice.slices == 0 || slice.backToFirst != 0 || index + slice.slices > counts.slices) {
                if (index == counts.headerSlices && slice.slices == 0)
                    throw BrokenHeap(
                        "its records are longer than usual, as in a secure or debug build, which cannot be "
                        "walked");
                // A run is being split or joined. The next record that begins one leads on.
                ++index;
                continue;
            }
            const Address begin = range.begin + Bytes{index * raw(kMimallocSlice)};
            index += slice.slices;
            // A page that is being set up or taken down has no room for blocks.
            if (slice.blockSize == 0 || slice.reserved == 0) continue;
            ++inUse;
            SlicedPage sliced{{.blockSize = Bytes{slice.blockSize},
                               .reserved = slice.reserved,
                               .capacity = slice.capacity,
                               .used = static_cast<uint16_t>(slice.used),
                               .free = slice.free,
                               .freedByOwner = slice.freedByOwner,
                               .freedByOthers = Address{slice.freedByOthers & ~uint64_t{3}}},
                              {begin, begin + Bytes{slice.slices * raw(kMimallocSlice)}}};
            if constexpr (std::is_same_v<Slice, SliceFrom214>) {
                sliced.page.start = slice.start;
            } else if (slice.blockSize == kSizeOfHugeBlocks) {
                sliced.page.blockSize = sliced.slices.size();
            }
            pages_.push_back(sliced);
            if (counts.thread != 0 && heaps_.insert(slice.heap).second)
                readDelayed(slice.heap, counts.thread);
        }
        if (inUse != segment.pagesInUse) {
            disagreements_.add(fmt::format("the segment at {:#x} counts {} pages, but has {}",
                                           raw(segment.begin), segment.pagesInUse, inUse));
        }
    }

    // In every release, a heap has the head of that list right before the id of its thread.
    void readDelayed(Address heap, uint64_t thread) {
        for (Address at = heap + Bytes{16}; heap != Address{} && at < heap + kLongestHeapHeader;
             at += Bytes{8}) {
            budget_.spend(1);
            if (memory_.word(at) != thread) continue;
            for (at = at - Bytes{8}; (at = memory_.pointer(at).value_or(Address{})) != Address{};) {
                budget_.spend(64);
                found_.delayed.push_back(at);
            }
            return;
        }
    }

    // By the rule that suits the most pages.
    void placeFirstBlocks() {
        const auto placed = [](SlicedPage sliced, StartRule rule) {
            if (sliced.page.start == Address{})
                sliced.page.start = sliced.slices.begin + Bytes{rule(raw(sliced.page.blockSize))};
            return sliced;
        };
        const StartRule best = std::ranges::max(kStartRules, {}, [&](StartRule rule) {
            return std::ranges::count_if(pages_,
                                         [&](const SlicedPage& it) { return placed(it, rule).isSound(); });
        });
        for (SlicedPage& sliced : pages_) sliced = placed(sliced, best);
    }

    // Segments are cut from arenas, where the memory of those that are gone waits to be purged. A global
    // leads to each arena's start, its number of segments, and the words of a bitmap for them.
    void findArenas(const ImageModule& module) {
        MemoryReader variables(image_);
        for (const AddressRange range : module.variables) {
            variables.forEachWord(range, [&](Address, uint64_t value) {
                if (value % 8 != 0 || image_.writtenIn({Address{value}, Address{value + 8}}).empty()) return;
                const auto words =
                    memory_.get<std::array<uint64_t, 8>>(Address{value}).value_or(std::array<uint64_t, 8>{});
                for (size_t i = 1; i + 2 < words.size(); ++i) {
                    const uint64_t count = words[i + 1];
                    if (words[i] % kSegmentBytes != 0 || count == 0 || count > UINT32_MAX ||
                        words[i + 2] != (count + 63) / 64)
                        continue;
                    if (image_.mappingAt(Address{words[i]}) != nullptr)
                        found_.owned.push_back(
                            {Address{words[i]}, Address{words[i] + count * kSegmentBytes}});
                }
            });
        }
    }

    const ProcessImage& image_;
    MimallocMemory& found_;
    Disagreements& disagreements_;
    StepBudget& budget_;
    MemoryReader memory_;
    std::vector<SlicedPage> pages_;
    std::set<Address> heaps_;
};

}  // namespace

void readMimallocSegments(const ProcessImage& image, const std::vector<ImageModule>& modules,
                          MimallocMemory& found, Disagreements& disagreements, StepBudget& budget) {
    SegmentReader(image, found, disagreements, budget).read(modules);
}

}  // namespace heapscape::recorder
