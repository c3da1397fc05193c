// Walks glibc's heap. Its chunks lie end to end, each with its size, and a flag in the next says whether it
// is free. Those in a fast bin or a thread's cache look used, so their lists are followed afterwards. A chunk
// with a mapping of its own is on no list, and is recognised by its header.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/base/large_vector.h"
#include "formats/range_map.h"
#include "formats/text.h"
#include "recorder/inspect/glibc_state.h"
#include "recorder/inspect/walkers.h"

namespace heapscape::recorder {
namespace glibc {
namespace {

// A chunk begins with the size of its free predecessor, and then its own size with three flags.
constexpr Bytes kHeader{16};
constexpr Bytes kSizeAt{8};
constexpr Bytes kLeastChunk{32};
constexpr uint64_t kPreviousInUse = 1;
constexpr uint64_t kIsMapped = 2;
constexpr uint64_t kInThreadArena = 4;
constexpr uint64_t kFlags = 7;

struct ChunkHeader {
    Bytes previousSize;
    uint64_t word;

    Bytes size() const { return Bytes{word & ~kFlags}; }
};

// `heap_info`, at the start of each of a thread arena's heaps.
struct HeapHeader {
    Address arena;
    Address previous;
    Bytes size;
};

// Where a thread's cache has the heads of its lists, by its usable size: before 2.30, until 2.41, and since.
struct CacheLayout {
    Bytes usable;
    Bytes headsAt;
    uint64_t bins;
};
constexpr std::array kCacheLayouts{CacheLayout{Bytes{0x248}, Bytes{64}, 64},
                                   CacheLayout{Bytes{0x288}, Bytes{128}, 64},
                                   CacheLayout{Bytes{0x2f8}, Bytes{152}, 76}};
constexpr uint64_t kSmallCacheBins = 64;

// Chunks that lie end to end, up to the arena's top or a fence; or else one mapped chunk.
struct Run {
    AddressRange range;
    Address first;  // chunk
    ArenaId arena;
    Address top{};
    Bytes mappedUsable{};
};

constexpr Address alignedUp(Address address, uint64_t alignment) {
    return Address{(raw(address) + alignment - 1) & ~(alignment - 1)};
}

// Of the blocks in the bin with this number, fast or cached.
constexpr Bytes usableInBin(uint64_t bin) {
    return Bytes{24 + 16 * bin};
}

class HeapWalk {
public:
    HeapWalk(const ProcessImage& image, State state)
        : image_(image), memory_(image), state_(std::move(state)) {
        for (const AddressRange range : image.facts().written) stepsLeft_ += raw(range.size()) / 8;
    }

    FoundHeap walk() && {
        for (size_t arena = 1; arena < state_.arenas.size(); ++arena)
            findThreadHeaps(static_cast<ArenaId>(arena));
        state_.arenas[0].isContiguous ? findMainHeap() : findScatteredMainHeap();
        findMappedChunks();
        std::ranges::sort(runs_, {}, [](const Run& run) { return run.range.begin; });
        Bytes total;
        for (const Run& run : runs_) total += run.arena == ArenaId::None ? kLeastChunk : run.range.size();
        // Only what is used of this becomes resident.
        analysis::reserveLarge(heap_.blocks, std::min(raw(total) / raw(kLeastChunk), stepsLeft_ / 4));
        for (const Run& run : runs_) walkRun(run);
        subtractCaches();
        describe();
        return std::move(heap_);
    }

private:
    void spend(uint64_t steps = 1) {
        if (stepsLeft_ < steps) throw BrokenHeap("its chunks go on for longer than its memory");
        stepsLeft_ -= steps;
    }

    void add(const Run& run) {
        bool isFree = run.range.begin < run.range.end && raw(run.range.end) >> 56 == 0;
        taken_.cover(run.range,
                     [&](AddressRange, const bool* isTaken) { isFree = isFree && isTaken == nullptr; });
        if (!isFree) throw BrokenHeap(fmt::format("two of its heaps overlap at {:#x}", raw(run.range.begin)));
        taken_.assign(run.range, true);
        runs_.push_back(run);
    }

    // They are aligned to their greatest size: 64 MiB, or four huge pages.
    void findThreadHeaps(ArenaId id) {
        const Arena& arena = state_.arenas[raw(id)];
        const Address oldest{raw(arena.address) & ~uint64_t{4095}};
        Address base;
        for (unsigned shift = 32; shift >= 20 && base == Address{}; --shift) {
            const Address candidate{raw(arena.top) >> shift << shift};
            const std::optional<HeapHeader> header = memory_.get<HeapHeader>(candidate);
            if (header && header->arena == arena.address && arena.top < candidate + header->size)
                base = candidate;
        }
        for (Address top = arena.top;; top = {}) {
            const std::optional<HeapHeader> header = memory_.get<HeapHeader>(base);
            if (!header || header->arena != arena.address)
                throw BrokenHeap(fmt::format("a heap of arena {} is missing", raw(id)));
            const Address first =
                base == oldest ? arena.address + state_.arenaSize : base + (arena.address - oldest);
            add({{base, base + header->size}, alignedUp(first, 16), id, top});
            if (base == oldest) return;
            base = header->previous;
        }
    }

    // Where the chunks from `chunk` on end, if they are sound: after a fence, or with the top.
    std::optional<Address> endOfChunks(Address chunk, Address limit) {
        const Address top = state_.arenas[0].top;
        for (Bytes previous;; chunk += previous) {
            spend();
            const std::optional<ChunkHeader> header = memory_.get<ChunkHeader>(chunk);
            if (!header || (header->word & (8 | kIsMapped | kInThreadArena)) != 0 ||
                header->size() == Bytes{} || header->size() > limit - chunk)
                return std::nullopt;
            if ((header->word & kPreviousInUse) == 0 &&
                (previous == Bytes{} || header->previousSize != previous))
                return std::nullopt;
            if (chunk == top) return chunk + header->size();
            if (header->size() == kHeader && previous == kHeader && !isFence(chunk + kHeader))
                return chunk + kHeader;
            if (previous == kHeader && header->size() != kHeader) return std::nullopt;
            previous = header->size();
        }
    }

    bool isFence(Address chunk) {
        return raw(chunk) % raw(image_.facts().pageSize) != 0 &&
               memory_.word(chunk + kSizeAt) == (raw(kHeader) | kPreviousInUse);
    }

    // Tries each place at that distance as the start of some of the main arena's chunks.
    void findMainRunsIn(AddressRange range, Bytes stride) {
        Address at = range.begin;
        for (const AddressRange written : image_.writtenIn(range)) {
            for (at = alignedUp(std::max(at, written.begin), raw(stride)); at < written.end;) {
                const std::optional<Address> end = endOfChunks(at, range.end);
                const Address top = state_.arenas[0].top;
                if (end) add({{at, *end}, at, ArenaId{0}, at <= top && top < *end ? top : Address{}});
                at = alignedUp(end.value_or(at + stride), raw(stride));
            }
        }
    }

    void findMainHeap() {
        const Arena& main = state_.arenas[0];
        if (main.systemMemory == Bytes{}) return;  // only other threads have allocated
        const Bytes topSize = memory_.get<ChunkHeader>(main.top).value_or(ChunkHeader{}).size();
        const Address start =
            state_.parameters ? state_.parameters->heapStart : main.top + topSize - main.systemMemory;
        add({{start, start + main.systemMemory}, alignedUp(start, 16), ArenaId{0}, main.top});
    }

    // Once brk has failed, the main arena maps pieces of which it keeps no list.
    void findScatteredMainHeap() {
        const Arena& main = state_.arenas[0];
        if (state_.parameters) {
            const Address start = alignedUp(state_.parameters->heapStart, 16);
            if (const std::optional<Address> end = endOfChunks(start, start + main.systemMemory + kHeader))
                add({{start, *end},
                     start,
                     ArenaId{0},
                     start <= main.top && main.top < *end ? main.top : Address{}});
        }
        for (const AddressRange range : unclaimed()) findMainRunsIn(range, image_.facts().pageSize);
        Bytes found;
        for (const Run& run : runs_) found += run.arena == ArenaId{0} ? run.range.size() : Bytes{};
        if (found + image_.facts().pageSize < main.systemMemory) {
            heap_.warnings.push_back(
                fmt::format("glibc's main arena is in pieces, and only {} of its {} was found.",
                            formatBytes(found), formatBytes(main.systemMemory)));
        }
    }

    // The anonymous memory that no run has. The kernel splits and merges mappings as it likes.
    std::vector<AddressRange> unclaimed() const {
        RangeMap<bool> free;
        for (const ImageMapping& it : image_.facts().mappings) {
            if (it.writable && it.isPrivate && (!it.hasFile || it.name.starts_with("/anon_hugepage")))
                free.assign(it.range, true);
        }
        for (const Run& run : runs_) free.erase(run.range);
        std::vector<AddressRange> ranges;
        for (const auto& entry : free.entries()) ranges.push_back(entry.range);
        return ranges;
    }

    // Since 2.43, its size leaves out the mapping's last 16 bytes. An aligned one has a second header further
    // in.
    std::optional<Run> mappedChunkAt(Address start, Address limit) const {
        const auto headerAt = [&](Address at) {
            ChunkHeader header{};
            return image_.read(at, std::as_writable_bytes(std::span(&header, 1))) ? header : ChunkHeader{};
        };
        const ChunkHeader outer = headerAt(start);
        const uint64_t page = raw(image_.facts().pageSize);
        const auto runOf = [&](Address chunk, ChunkHeader header) -> std::optional<Run> {
            const Bytes tail{(0 - raw(chunk + header.size())) % page};
            if ((header.word & kFlags) != kIsMapped ||
                (raw(header.previousSize) & ~uint64_t{1}) != raw(chunk - start) ||
                (tail != Bytes{} && tail != kHeader) || header.size() <= kHeader || chunk >= limit ||
                header.size() > limit - chunk)
                return std::nullopt;
            return Run{{start, chunk + header.size() + tail},
                       chunk,
                       ArenaId::None,
                       {},
                       header.size() - kHeader + Bytes{raw(tail) / 2}};
        };
        if ((outer.word & kFlags) != kIsMapped || raw(outer.previousSize) > 1) return std::nullopt;
        // realloc changes only the inner header.
        for (uint64_t alignment = 32; alignment < raw(std::min(outer.size(), limit - start));
             alignment *= 2) {
            const Address aligned = alignedUp(start + kHeader, alignment) - kHeader;
            for (const Address chunk : {aligned, aligned + Bytes{alignment == 32 ? alignment : 0}}) {
                if (const std::optional<Run> run = runOf(chunk, headerAt(chunk))) return run;
            }
        }
        return runOf(start, outer);
    }

    void findMappedChunks() {
        const Bytes expected = state_.parameters ? state_.parameters->inMappedChunks : Bytes{UINT64_MAX};
        Bytes found;
        for (const AddressRange range : unclaimed()) {
            Address at = range.begin;
            for (const AddressRange written : image_.writtenIn(range)) {
                at = alignedUp(std::max(at, written.begin), raw(image_.facts().pageSize));
                while (at < written.end && found != expected) {
                    const std::optional<Run> run = mappedChunkAt(at, range.end);
                    at = run ? run->range.end : at + image_.facts().pageSize;
                    if (!run) continue;
                    add(*run);
                    found += run->range.size();
                }
            }
        }
        if (state_.parameters && found != expected) {
            heap_.warnings.push_back(
                fmt::format("glibc counts {} in blocks with mappings of their own, and {} was found.",
                            formatBytes(expected), formatBytes(found)));
        }
    }

    void walkRun(const Run& run) {
        if (run.arena == ArenaId::None) {
            heap_.blocks.emplace_back(run.first + kHeader, run.mappedUsable, run.arena);
            return heap_.regions.push_back({run.range, run.arena});
        }
        Run rest = run;
        for (;;) {
            const Address end = walkChunks(rest);
            if (end == rest.top || rest.top == Address{})
                return heap_.regions.push_back({rest.range, rest.arena, rest.top != Address{}});
            // The program has moved the break itself, and the heap goes on above what it took.
            heap_.regions.push_back({{rest.range.begin, end}, rest.arena});
            Address next = alignedUp(end, 16);
            while (next <= rest.top && !endOfChunks(next, rest.range.end)) next += kHeader;
            if (next > rest.top)
                throw BrokenHeap(fmt::format("its chunks end at {:#x}, short of the top", raw(end)));
            rest.range.begin = rest.first = next;
        }
    }

    // Returns the top, or the end of the fence.
    Address walkChunks(const Run& run) {
        // A thread may have been stopped between two of its writes.
        constexpr unsigned kMostSlips = 2;
        unsigned slips = 0;
        const Address limit = run.top != Address{} ? run.top : run.range.end - kHeader;
        Address chunk = run.first;
        ChunkHeader header = memory_.get<ChunkHeader>(chunk).value_or(ChunkHeader{});
        while (chunk != run.top) {
            Bytes size = header.size();
            if (size == kHeader) return endOfFence(chunk, run);
            if (size == Bytes{} && chunk == limit) return run.range.end;
            // The top is moved up before the old one gets its new size.
            const bool isBeingCutOff = run.top != Address{} && chunk + size == run.range.end;
            if (isBeingCutOff) size = run.top - chunk;
            const std::optional<ChunkHeader> next = memory_.get<ChunkHeader>(chunk + size);
            if (!next || chunk > limit || size < kLeastChunk || size > limit - chunk ||
                (header.word & (8 | kIsMapped)) != 0)
                throw BrokenHeap(
                    fmt::format("the chunk at {:#x} has the impossible size {:#x}", raw(chunk), header.word));
            const bool isInUse = (next->word & kPreviousInUse) != 0;
            if (!isInUse && next->previousSize != size && ++slips > kMostSlips)
                throw BrokenHeap(fmt::format("the free chunk at {:#x} has two different sizes", raw(chunk)));
            // What is left of an old top, where it was too small to be freed, is part of the fence.
            const bool isRemnant = next->size() == Bytes{} && chunk + size == run.range.end - kHeader;
            if (isInUse && !isRemnant && !isBeingCutOff)
                heap_.blocks.emplace_back(chunk + kHeader, size - kSizeAt, run.arena);
            spend();
            chunk += size;
            header = *next;
        }
        return chunk;
    }

    // A fence is two or three chunks too small to be real, or one before a heap's last, empty header.
    Address endOfFence(Address chunk, const Run& run) {
        if (run.arena != ArenaId{0} && run.top == Address{} && chunk + kHeader + kHeader == run.range.end)
            return run.range.end;
        if (run.arena != ArenaId{0} ||
            memory_.word(chunk + kHeader + kSizeAt) != (raw(kHeader) | kPreviousInUse))
            throw BrokenHeap(fmt::format("the chunk at {:#x} has the impossible size 0x10", raw(chunk)));
        const Address end = chunk + kHeader + kHeader;
        return isFence(end) ? end + kHeader : end;
    }

    // Lists mostly lead from one block to a near one, so the search starts at the last.
    std::optional<size_t> indexOf(Address address) {
        const std::vector<FoundBlock>& blocks = heap_.blocks;
        if (blocks.empty() || raw(address) % 16 != 0) return std::nullopt;
        size_t reach = 1;
        const auto low = [&] { return lastIndex_ - std::min(lastIndex_, reach); };
        const auto high = [&] { return std::min(blocks.size() - 1, lastIndex_ + reach); };
        while (reach < blocks.size() && (address < blocks[low()].address || address > blocks[high()].address))
            reach *= 64;
        const std::span<const FoundBlock> near = std::span(blocks).subspan(low(), high() - low() + 1);
        const auto found = std::ranges::lower_bound(near, address, {}, &FoundBlock::address);
        if (found == near.end() || found->address != address) return std::nullopt;
        return lastIndex_ = static_cast<size_t>(&*found - blocks.data());
    }

    // Takes the blocks of a list out. Each link is a block's first word, and points `lead` before the next
    // block. Since 2.32 it is mixed with its own address. Returns false if the list does not end properly.
    bool takeList(Address first, Bytes lead, std::optional<Bytes> usable) {
        const auto cachedAt = [&](Address link) {
            const std::optional<size_t> index = indexOf(link + lead);
            return index && !isGone_[*index] &&
                           heap_.blocks[*index].usable() == usable.value_or(heap_.blocks[*index].usable())
                       ? index
                       : std::nullopt;
        };
        if (first == Address{}) return true;
        for (std::optional<size_t> index = cachedAt(first); index;) {
            const FoundBlock& block = heap_.blocks[*index];
            isGone_[*index] = true;
            ++heap_.cachedBlocks;
            heap_.cachedBytes += block.usable();
            const uint64_t link = memory_.word(block.address).value_or(0);
            const uint64_t unmixed = link ^ raw(block.address) >> 12;
            if (link == 0 || unmixed == 0) return true;
            index = cachedAt(Address{areLinksMixed_ ? unmixed : link});
            if (!index && (index = cachedAt(Address{areLinksMixed_ ? link : unmixed})))
                areLinksMixed_ = !areLinksMixed_;
        }
        return false;
    }

    // The heads of a thread's cache, if the block is one. With all its lists empty, so is any block of zeros.
    std::vector<Address> cacheHeadsIn(Address address) {
        const std::optional<size_t> index = indexOf(address);
        if (!index) return {};
        // A block gets the rest of a chunk that is too small to split.
        const Bytes usable = heap_.blocks[*index].usable();
        const auto layout = std::ranges::find_if(kCacheLayouts, [&](const CacheLayout& it) {
            return usable == it.usable || usable == it.usable + kHeader;
        });
        if (layout == kCacheLayouts.end()) return {};
        std::vector<Address> heads;
        for (uint64_t bin = 0; bin < layout->bins; ++bin) {
            heads.push_back(memory_.pointer(address + layout->headsAt + Bytes{8 * bin}).value_or(Address{}));
            const std::optional<size_t> head = indexOf(heads.back());
            if (heads.back() != Address{} &&
                (!head || (bin < kSmallCacheBins && heap_.blocks[*head].usable() != usableInBin(bin))))
                return {};
        }
        return heads;
    }

    // The variable that points at a thread's cache lies at the same distance from every thread pointer.
    std::optional<uint64_t> findCacheVariable() {
        constexpr Bytes kMostThreadLocal{1 << 20};
        constexpr size_t kThreadsToAsk = 32;
        std::map<int64_t, uint64_t> votes;
        MemoryReader scanner(image_);
        const std::span<const ImageThread> threads = image_.facts().threads;
        for (const ImageThread& thread : threads.first(std::min(threads.size(), kThreadsToAsk))) {
            const Address middle = thread.threadPointer;
            const ImageMapping* mapping = image_.mappingAt(middle);
            if (mapping == nullptr) continue;
            Address begin = middle - std::min(middle - mapping->range.begin, kMostThreadLocal);
            if (begin < thread.stackPointer && thread.stackPointer < middle) begin = thread.stackPointer;
            // They lie below the thread pointer on some processors, and above it on others.
            scanner.forEachWord({begin, std::min(middle + kMostThreadLocal, mapping->range.end)},
                                [&](Address at, uint64_t value) {
                                    if (taken_.find(Address{value}) == nullptr) return;
                                    const std::vector<Address> heads = cacheHeadsIn(Address{value});
                                    const bool hasBlocks = std::ranges::any_of(
                                        heads, [](Address head) { return head != Address{}; });
                                    if (!heads.empty())
                                        votes[static_cast<int64_t>(raw(at) - raw(middle))] +=
                                            hasBlocks ? 100 : 1;
                                });
        }
        // The stack lies further off, and may hold an old copy.
        const auto best = std::ranges::max_element(
            votes, {}, [](const auto& it) { return std::pair(it.second, -std::abs(it.first)); });
        return best == votes.end() ? std::nullopt : std::optional(static_cast<uint64_t>(best->first));
    }

    void subtractCaches() {
        isGone_.resize(heap_.blocks.size());
        for (const Arena& arena : state_.arenas) {
            for (uint64_t bin = 0; bin < arena.fastBins.size(); ++bin) {
                if (!takeList(arena.fastBins[bin], kHeader, usableInBin(bin)))
                    throw BrokenHeap(
                        fmt::format("a list of freed {}-byte blocks leads astray, as after a double free or "
                                    "a write to a freed block",
                                    raw(usableInBin(bin))));
            }
        }
        const std::optional<uint64_t> variable = findCacheVariable();
        for (const ImageThread& thread :
             variable ? std::span(image_.facts().threads) : std::span<const ImageThread>()) {
            const Address cache =
                memory_.pointer(thread.threadPointer + Bytes{variable.value_or(0)}).value_or(Address{});
            const std::vector<Address> heads = cacheHeadsIn(cache);
            if (heads.empty()) continue;
            isGone_[indexOf(cache).value_or(0)] = true;
            // No lock guards these short lists, so a loose end is no fault.
            for (uint64_t bin = 0; bin < heads.size(); ++bin)
                takeList(heads[bin], {},
                         bin < kSmallCacheBins ? std::optional(usableInBin(bin)) : std::nullopt);
        }
        size_t kept = 0;
        for (size_t i = 0; i < heap_.blocks.size(); ++i) {
            if (!isGone_[i]) heap_.blocks[kept++] = heap_.blocks[i];
        }
        heap_.blocks.resize(kept);
    }

    void describe() {
        heap_.allocator = "glibc";
        heap_.path = state_.path;
        heap_.version = versionOf(image_, state_.path);
        heap_.tables = state_.variables;
        if (!state_.parameters || state_.parameters->mmapThreshold == Bytes{}) return;
        constexpr Bytes kDefault{128 << 10};
        const Parameters& it = *state_.parameters;
        if (it.arenaMax != 0) heap_.options["arena_max"] = std::to_string(it.arenaMax);
        if (it.mmapThreshold > kDefault && it.trimThreshold == it.mmapThreshold + it.mmapThreshold) {
            heap_.movedThreshold = it.mmapThreshold;
            return;
        }
        for (const auto& [name, value] :
             {std::pair("trim_threshold", it.trimThreshold), std::pair("top_pad", it.topPad),
              std::pair("mmap_threshold", it.mmapThreshold)}) {
            if (value != kDefault) heap_.options[name] = std::to_string(raw(value));
        }
    }

    const ProcessImage& image_;
    MemoryReader memory_;
    const State state_;
    uint64_t stepsLeft_ = 1 << 16;
    std::vector<Run> runs_;
    RangeMap<bool> taken_;  // by those
    FoundHeap heap_;
    std::vector<bool> isGone_;  // for each of its blocks: it is the allocator's own, or cached
    size_t lastIndex_ = 0;
    bool areLinksMixed_ = true;
};

}  // namespace
}  // namespace glibc

std::optional<FoundHeap> walkGlibc(const ProcessImage& image) {
    std::optional<glibc::State> state = glibc::findState(image);
    if (!state) return std::nullopt;
    return glibc::HeapWalk(image, std::move(*state)).walk();
}

}  // namespace heapscape::recorder
