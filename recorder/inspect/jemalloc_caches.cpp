#include "recorder/inspect/jemalloc_caches.h"

#include <algorithm>
#include <set>

namespace heapscape::recorder {
namespace {

// A bin is a stack of pointers that grows down from its "empty" end. A cache's stacks lie one after another.
struct CacheBinBefore53 {
    int32_t lowWater;
    int32_t count;
    uint64_t requests;
    Address empty;
};
struct CacheBinFrom53 {
    Address top;
    uint64_t requests;
    uint16_t lowWater, full, empty;  // the low bits of addresses
    uint16_t unused;
};
constexpr Bytes kCacheBinBytes{24};

// Before 5.3.
constexpr Bytes kBinsAfterCounters{16};
constexpr Bytes kFarthestCounters{80};
constexpr uint64_t kFewestSlots = 20;
constexpr uint64_t kMostSlots = 200;
// From 5.3, around the stacks.
constexpr uint64_t kBeforeStacks = 0x7a7a7a7a7a7a7a7a;
constexpr uint64_t kAfterStacks[] = {0xa7a7a7a7a7a7a7a7, kBeforeStacks + 1};  // in 5.3.0, and later

constexpr Bytes kLongestCacheHeader{512};
constexpr uint64_t kMostExplicitCaches = 4094;
// What the loader keeps in reserve among the static thread-local variables, with room to spare.
constexpr Bytes kThreadLocalReserve{16 << 10};
constexpr uint64_t kMostThreadLocalModules = 4096;

class CacheFinder {
public:
    CacheFinder(const ProcessImage& image, const JemallocBases& bases, JemallocExtents& extents,
                Disagreements& disagreements, StepBudget& budget)
        : image_(image),
          bases_(bases),
          extents_(extents),
          disagreements_(disagreements),
          budget_(budget),
          memory_(image),
          scanner_(image) {}

    // They lie below the thread pointer on some processors, and above it on others.
    void searchThread(const ImageThread& thread, Bytes threadLocals) {
        const Bytes reach = threadLocals + kThreadLocalReserve;
        if (search(thread.threadPointer, reach, reach)) return;
        // A library that was opened later may have them on the heap. One of the two words at the thread
        // pointer leads to the list of such blocks, which has its length before it.
        for (const Bytes offset : {Bytes{0}, Bytes{8}}) {
            const Address list = memory_.pointer(thread.threadPointer + offset).value_or(Address{});
            const uint64_t length = memory_.word(list - Bytes{16}).value_or(0);
            for (uint64_t module = 1; module <= length && length <= kMostThreadLocalModules; ++module) {
                budget_.spend(1);
                const Address block = memory_.pointer(list + Bytes{16 * module}).value_or(Address{});
                if (search(block, Bytes{}, threadLocals)) return;
            }
        }
    }

    // Each entry is a cache, null, 1 for a flushed cache, or the next free entry.
    void tryAsExplicitCaches(Address array) {
        const AddressRange entries{array, array + Bytes{8 * kMostExplicitCaches}};
        for (Address entry = array; entry < entries.end; entry += Bytes{8}) {
            budget_.spend(1);
            const Address cache = memory_.pointer(entry).value_or(Address{});
            if (raw(cache) > 1 && !entries.contains(cache) && (!extents_.find(cache) || !tryAsCache(cache)))
                return;
        }
    }

    JemallocCaches result() { return std::move(caches_); }

private:
    bool search(Address middle, Bytes below, Bytes above) {
        const ImageMapping* mapping = image_.mappingAt(middle);
        if (mapping == nullptr) return false;
        const AddressRange window{middle - std::min(below, middle - mapping->range.begin),
                                  std::min(middle + above, mapping->range.end)};
        bool found = false;
        scanner_.forEachWord(window, [&](Address at, uint64_t value) {
            budget_.spend(1);
            if (extents_.build.isBefore53) {
                if (value > raw(extents_.build.page()))
                    found |= tryAsCache(at - kBinsAfterCounters - Bytes{offsetof(CacheBinBefore53, empty)});
            } else if (window.contains(Address{value})) {
                found |= tryAsCache(at);
            }
        });
        return found;
    }

    bool tryAsCache(Address cache) {
        if (seen_.contains(cache)) return true;
        if (!(extents_.build.isBefore53 ? tryBefore53(cache) : tryFrom53(cache))) return false;
        seen_.insert(cache);
        ++caches_.count;
        return true;
    }

    // A cache that has been destroyed has no arena, and another jemalloc's has one elsewhere.
    bool namesOurArena(AddressRange header) {
        for (Address at = header.begin; at < header.end; at += Bytes{8}) {
            if (bases_.at(memory_.pointer(at).value_or(Address{})) != nullptr) return true;
        }
        return false;
    }

    // The small bins, then links and the arena, then the large bins.
    bool tryBefore53(Address cache) {
        std::vector<CacheBinBefore53> bins;
        const auto continues = [&](Address at, uint64_t mostSlots) {
            budget_.spend(1);
            const std::optional<CacheBinBefore53> bin = memory_.get<CacheBinBefore53>(at);
            if (!bin) return false;
            const uint64_t room = bins.empty() ? 8 * mostSlots : raw(bin->empty - bins.back().empty);
            if (room < 8 * kFewestSlots || room > 8 * mostSlots || bin->count < -1 ||
                bin->count > static_cast<int64_t>(room / 8))
                return false;
            bins.push_back(*bin);
            return true;
        };
        Address at = cache + kBinsAfterCounters;
        for (; bins.size() < extents_.build.smallClassCount(); at += kCacheBinBytes) {
            if (!continues(at, kMostSlots)) return false;
        }
        const Address header = at;
        while (at < header + kLongestCacheHeader && !continues(at, kFewestSlots)) at += Bytes{8};
        if (!namesOurArena({header, at})) return false;
        while (bins.size() < extents_.build.classCount() && continues(at += kCacheBinBytes, kFewestSlots)) {
        }
        for (unsigned i = 0; i < bins.size(); ++i)
            subtractBin(i, {bins[i].empty - Bytes{8 * static_cast<uint64_t>(std::max(bins[i].count, 0))},
                            bins[i].empty});
        subtractOwnBlock(bins.front().empty);
        // A thread's variables before its cache are its two arenas, and a block with a counter for each
        // arena.
        for (at = cache - kFarthestCounters; !extents_.find(cache) && at < cache; at += Bytes{8}) {
            if (namesOurArena({at - Bytes{8}, at})) subtractOwnBlock(memory_.pointer(at).value_or(Address{}));
        }
        return true;
    }

    // A pointer to the header, then the bins. The header has the arena among its first words, and ends with
    // pointers to the stacks and back to the cache.
    bool tryFrom53(Address cache) {
        const Address header = memory_.pointer(cache).value_or(Address{});
        if (!namesOurArena({header, header + Bytes{48}})) return false;
        Address back = header + Bytes{16};
        for (; memory_.pointer(back) != cache; back += Bytes{8}) {
            budget_.spend(1);
            if (back >= header + kLongestCacheHeader) return false;
        }
        const Address stacks = memory_.pointer(back - Bytes{8}).value_or(Address{});
        if (memory_.word(stacks) != kBeforeStacks) return false;

        Address full = stacks + Bytes{8};
        for (unsigned i = 0; std::ranges::count(kAfterStacks, memory_.word(full)) == 0; ++i) {
            const auto bin = memory_.get<CacheBinFrom53>(cache + Bytes{8 + i * raw(kCacheBinBytes)});
            const Address empty = bin ? full + Bytes{static_cast<uint16_t>(bin->empty - raw(full))} : full;
            const bool isDisabled = bin && bin->full == bin->empty && bin->top != empty;
            if (!bin || i == extents_.build.classCount() ||
                (!isDisabled && (bin->top < full || bin->top > empty + Bytes{8}))) {
                disagreements_.add(
                    fmt::format("the thread cache at {:#x} does not match its lists", raw(cache)));
                break;
            }
            if (isDisabled) continue;
            subtractBin(i, {bin->top, empty});
            full = empty;
        }
        subtractOwnBlock(stacks);
        return true;
    }

    // While a bin is flushed, it still lists blocks that are back in their slabs, or already in another
    // thread's hands. Such a bin is left alone: it is better to count a free block than to lose a live one.
    void subtractBin(unsigned sizeClass, AddressRange stack) {
        places_.clear();
        for (Address entry = stack.begin; entry < stack.end; entry += Bytes{8}) {
            budget_.spend(8);
            const Address block = memory_.pointer(entry).value_or(Address{});
            const std::optional<JemallocExtents::Place> place = extents_.find(block);
            if (!place || place->block != block || place->extent->sizeClass != sizeClass ||
                (*place->word & place->bit) == 0) {
                for (const JemallocExtents::Place& taken : places_) *taken.word |= taken.bit;
                return disagreements_.add(
                    fmt::format("a thread cache lists {:#x}, which is no held block of {} bytes", raw(block),
                                raw(extents_.build.classSize(sizeClass))));
            }
            *place->word &= ~place->bit;
            places_.push_back(*place);
        }
        caches_.blocks += places_.size();
        for (const JemallocExtents::Place& place : places_) caches_.bytes += place.extent->blockSize;
    }

    // With metadata_thp the lists are in a base block instead.
    void subtractOwnBlock(Address inside) {
        const std::optional<JemallocExtents::Place> place = extents_.find(inside);
        if (!place || (*place->word & place->bit) == 0) return;
        *place->word &= ~place->bit;
        if (place->extent->blockCount == 1) caches_.ownExtents.push_back(place->extent->pages);
    }

    const ProcessImage& image_;
    const JemallocBases& bases_;
    JemallocExtents& extents_;
    Disagreements& disagreements_;
    StepBudget& budget_;
    MemoryReader memory_;
    MemoryReader scanner_;
    std::set<Address> seen_;
    std::vector<JemallocExtents::Place> places_;
    JemallocCaches caches_;
};

}  // namespace

JemallocCaches subtractJemallocCaches(const ProcessImage& image, const JemallocBases& bases,
                                      Bytes threadLocals, JemallocExtents& extents,
                                      Disagreements& disagreements, StepBudget& budget) {
    CacheFinder finder(image, bases, extents, disagreements, budget);
    for (const ImageThread& thread : image.facts().threads) finder.searchThread(thread, threadLocals);
    for (const JemallocBases::Link& link : bases.links()) {
        if (bases.at(link.target)->firstOfChain == extents.firstBase) finder.tryAsExplicitCaches(link.target);
    }
    return finder.result();
}

}  // namespace heapscape::recorder
