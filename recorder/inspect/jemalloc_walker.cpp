#include "recorder/inspect/jemalloc_walker.h"

#include <algorithm>
#include <bit>

#include "analysis/base/large_vector.h"
#include "formats/allocator_settings.h"
#include "formats/text.h"
#include "recorder/inspect/jemalloc_caches.h"

namespace heapscape::recorder {
namespace {

constexpr uint64_t kHugePageSlab = 2 << 20;
constexpr Bytes kFirstArenaReach{256 << 10};

// Like 5.3.0-0-g54eaed1d. A linker drops it from a program that never asks for it.
std::string jemallocVersion(const ProcessImage& image, const ImageModule& module) {
    return findConstant(image, module, "5.",
                        [](std::string_view text) {
                            const size_t commit = text.find("-g");
                            return commit != std::string_view::npos &&
                                   text.find_first_not_of("0123456789.-") == commit + 1 &&
                                   std::ranges::count(text, '.') == 2 && std::ranges::count(text, '-') == 2;
                        })
        .value_or("");
}

// Even a stripped one has the name of the variable that it reads. These are Rust's and the usual one.
std::string jemallocPrefix(const ProcessImage& image, const ImageModule& module) {
    for (const char* prefix : {"_rjem_", "je_"}) {
        const std::string variable = withPrefix(prefix, "MALLOC_CONF");
        if (findConstant(image, module, variable, [&](std::string_view text) { return text == variable; }))
            return prefix;
    }
    return "";
}

// Arena 0 has two decay timers, for dirty and for muzzy pages. Each begins with its milliseconds, then a
// 200th of that in nanoseconds, an instant, and a random state, which keeps the timer's own address until it
// is used.
void readDecayTimes(const ProcessImage& image, Address firstBase, FoundHeap& heap) {
    struct Timer {
        int64_t milliseconds;
        uint64_t interval, epoch;
        Address random;
    };
    MemoryReader memory(image);
    std::vector<int64_t> times;
    for (const AddressRange part : image.writtenIn({firstBase, firstBase + kFirstArenaReach})) {
        for (Address at = part.begin; at < part.end && times.size() < 2; at += Bytes{8}) {
            const Timer timer = memory.get<Timer>(at).value_or(Timer{});
            const bool runs = timer.milliseconds > 0 && timer.milliseconds < INT32_MAX &&
                              timer.interval == static_cast<uint64_t>(timer.milliseconds) * 5000;
            const bool stands = (timer.milliseconds == 0 || timer.milliseconds == -1) && timer.epoch != 0 &&
                                timer.random < at && at - timer.random <= Bytes{256} &&
                                raw(timer.random) != timer.epoch;
            if (runs || stands) times.push_back(timer.milliseconds);
        }
    }
    if (times.size() < 2) return;
    heap.options.emplace("dirty_decay_ms", std::to_string(times[0]));
    heap.options.emplace("muzzy_decay_ms", std::to_string(times[1]));
}

void readJemallocOptions(const ProcessImage& image, Address firstBase, FoundHeap& heap) {
    readDecayTimes(image, firstBase, heap);
    // A core has no names for threads, so only a thread that is found tells something.
    if (std::ranges::count(image.facts().threads, "jemalloc_bg_thd", &ImageThread::name) != 0)
        heap.options.emplace("background_thread", "true");
}

void listJemallocBlocks(const JemallocExtents& extents, std::vector<FoundBlock>& blocks) {
    size_t count = blocks.size();
    for (const uint64_t word : extents.held) count += static_cast<size_t>(std::popcount(word));
    analysis::reserveLarge(blocks, count);
    for (const JemallocExtent& extent : extents.all) {
        for (uint64_t first = 0; first < extent.blockCount; first += 64) {
            for (uint64_t bits = extents.held[extent.bitsAt + first / 64]; bits != 0; bits &= bits - 1) {
                const uint64_t index = first + static_cast<uint64_t>(std::countr_zero(bits));
                blocks.emplace_back(extent.firstBlock + Bytes{index * raw(extent.blockSize)},
                                    extent.blockSize, extent.arena);
            }
        }
    }
}

void listJemallocRegions(const ProcessImage& image, const JemallocExtents& extents,
                         std::vector<AddressRange> own, FoundHeap& heap) {
    std::ranges::sort(own, {}, &AddressRange::begin);
    std::vector<FoundRegion> merged;
    for (const JemallocExtent& extent : extents.all) {
        AddressRange range = extent.pages;
        if (extent.isInHugePage) {
            range = {Address{raw(range.begin) / kHugePageSlab * kHugePageSlab},
                     Address{(raw(range.end) + kHugePageSlab - 1) / kHugePageSlab * kHugePageSlab}};
        } else if (std::ranges::binary_search(own, range.begin, {}, &AddressRange::begin)) {
            heap.tables.push_back(range);
            continue;
        }
        if (!merged.empty() && merged.back().arena == extent.arena &&
            range.begin <= merged.back().range.end) {
            merged.back().range.end = std::max(merged.back().range.end, range.end);
        } else {
            merged.push_back({range, extent.arena});
        }
    }
    for (const FoundRegion& region : merged) {
        for (const AddressRange part : mappedParts(image, region.range))
            heap.regions.push_back({part, region.arena});
    }
}

}  // namespace

std::optional<FoundHeap> walkJemalloc(const ProcessImage& image) {
    const std::vector<ImageModule> modules = loadedModules(image);
    Bytes threadLocals{};
    for (const ImageModule& module : modules) threadLocals += module.threadLocals;

    Disagreements disagreements(image);
    StepBudget budget(image);
    FoundHeap heap{.allocator = "jemalloc"};
    std::vector<std::string> copies;
    size_t mostBlocks = 0;
    uint64_t cacheCount = 0;
    std::optional<Address> withoutTree;
    for (const ImageModule& module : modules) {
        const JemallocBases bases(image, module, budget);
        if (bases.blocks().empty()) continue;
        std::vector<JemallocExtents> trees = readJemallocExtents(image, module, bases, disagreements, budget);
        if (trees.empty()) {
            withoutTree = bases.blocks().begin()->first;
            continue;
        }
        for (const auto& [begin, block] : bases.blocks()) heap.tables.push_back(block.range);
        for (JemallocExtents& extents : trees) {
            JemallocCaches caches =
                subtractJemallocCaches(image, bases, threadLocals, extents, disagreements, budget);
            cacheCount += caches.count;
            heap.cachedBlocks += caches.blocks;
            heap.cachedBytes += caches.bytes;
            const size_t before = heap.blocks.size();
            listJemallocBlocks(extents, heap.blocks);
            listJemallocRegions(image, extents, std::move(caches.ownExtents), heap);
            copies.push_back(printable(module.path, 200));
            if (heap.blocks.size() - before < mostBlocks) continue;
            mostBlocks = heap.blocks.size() - before;
            if (heap.path != module.path) heap.version = jemallocVersion(image, module);
            if (heap.path != module.path) heap.prefix = jemallocPrefix(image, module);
            heap.path = module.path;
            heap.options.clear();
            readJemallocOptions(image, extents.firstBase, heap);
        }
    }
    if (copies.empty() && withoutTree)
        throw BrokenHeap(
            fmt::format("its tables are at {:#x}, but no radix tree of a known shape leads into them",
                        raw(*withoutTree)));
    if (copies.empty()) return std::nullopt;
    if (copies.size() > 1) {
        std::ranges::sort(heap.blocks, {}, &FoundBlock::address);
        heap.warnings.push_back(
            fmt::format("The process has {} copies of jemalloc, in {}. They are shown as one heap.",
                        copies.size(), joined(copies, " and ")));
    }
    if (cacheCount == 0 &&
        AllocatorSettings(heap.allocator, heap.version, image.facts().allocatorSettings, heap.prefix)
                .current("tcache") != "false") {
        heap.warnings.emplace_back(
            "None of jemalloc's thread caches was found. Unless the program has turned them off, the freed "
            "blocks that wait there count as live.");
    }
    orderAndCheck(heap);
    disagreements.warn(heap);
    return heap;
}

}  // namespace heapscape::recorder
