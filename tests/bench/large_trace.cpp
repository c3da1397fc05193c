#include "tests/bench/large_trace.h"

#include <fmt/format.h>

#include <array>

#include "formats/hash.h"
#include "formats/properties.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "tests/support/paths.h"

namespace heapscape::bench {
namespace {

constexpr uint32_t kThreads = 4;
constexpr uint32_t kClasses = 16;  // of 16 to 256 bytes
constexpr uint32_t kSites = 256;
constexpr uint64_t kRunBytes = 64 << 10;
constexpr uint64_t kRecentBlocks = 256;
constexpr uint64_t kEventsPerTurn = 1000;
constexpr uint64_t kEventsPerTick = 10'000;
constexpr uint64_t kPageSamples = 500;
constexpr uint64_t kNanosecondsPerEvent = 100;
constexpr uint64_t kOneStackIn = 32;

class Random {
public:
    uint64_t below(uint64_t limit) {
        return static_cast<uint64_t>(static_cast<__uint128_t>(mix(mix(++count_))) * limit >> 64);
    }

private:
    uint64_t count_ = 0;
};

// Size classes in runs, with the block freed last reused first.
class ToyAllocator {
public:
    struct Block {
        uint64_t address : 56;
        uint64_t bin : 8;
    };

    Block allocate(uint32_t arena, uint32_t sizeClass) {
        const uint32_t bin = arena * kClasses + sizeClass;
        std::vector<Block>& free = free_[bin];
        if (free.empty()) {
            const uint64_t size = raw(sizeOf(sizeClass));
            for (uint64_t i = kRunBytes / size; i-- > 0;)
                free.push_back({raw(rangeOf(arena).end) + i * size, bin});
            used_[arena] += kRunBytes;
        }
        const Block block = free.back();
        free.pop_back();
        return block;
    }
    void release(Block block) { free_[block.bin].push_back(block); }

    static Bytes sizeOf(uint32_t sizeClass) { return Bytes{16 * (sizeClass + 1U)}; }
    AddressRange rangeOf(uint32_t arena) const {
        const Address base{0x7f0000000000 + (uint64_t{arena} << 36)};
        return {base, base + Bytes{used_[arena]}};
    }

private:
    std::array<std::vector<Block>, kThreads * kClasses> free_;
    std::array<uint64_t, kThreads> used_{};
};

class Generator {
public:
    Generator(const std::string& path, TraceScale scale, TraceWriter::Mode mode)
        : scale_(scale), trace_(path, Overwrite::Yes, mode), stream_(describe(), trace_) {
        StackInterner interner;
        const ModuleId module = interner.module({.path = "/synthetic/service"});
        const auto frame = [&](uint64_t offset, const std::string& name) {
            return interner.frame({module, offset, {{name, "service.c", static_cast<uint32_t>(offset)}}});
        };
        const StackId main = interner.stack(StackId::None, frame(1, "main"));
        wrapper_ = frame(2, "xmalloc");
        for (uint32_t site = 0; site < kSites; ++site) {
            const StackId handler =
                interner.stack(main, frame(10 + site % 8, fmt::format("handler_{}", site % 8)));
            stacks_[site] = interner.stack(
                interner.stack(handler, frame(100 + site, fmt::format("make_{}", site))), wrapper_);
        }
        trace_.addStacks(interner.takeNew());
        for (uint32_t i = 1; i <= kThreads; ++i)
            trace_.saveThread(StreamId{1}, {ThreadId{i}, 1000 + i, "worker"});
    }

    void runTo(uint64_t end) {
        for (uint64_t event = raw(stream_.nextEvent()); event < end; ++event) {
            if (event % kEventsPerTick == 0)
                stream_.add(Note{.time = Nanoseconds{event * kNanosecondsPerEvent}});
            if (event % (scale_.events / kPageSamples + 1) == 0) samplePages();
            const auto thread = static_cast<uint32_t>(event / kEventsPerTurn % kThreads);
            // Frees are a little rarer than allocations below the target, and a little commoner above it.
            const uint64_t freesIn100 = live_.size() <= kRecentBlocks      ? 0
                                        : live_.size() < scale_.liveBlocks ? 40
                                                                           : 60;
            random_.below(100) < freesIn100 ? release(thread) : allocate(thread);
        }
    }

    void commit() {
        stream_.flush();
        trace_.commit();
    }

    void finish() {
        runTo(scale_.events);
        stream_.add(Note{.time = Nanoseconds{scale_.events * kNanosecondsPerEvent}});
        samplePages();
        stream_.finish(Ending::Exited);
        trace_.close();
    }

private:
    // The period and bias give every size a chance of 1 in 32.
    static StreamInfo describe() {
        return {.id = StreamId{1},
                .pid = 1001,
                .command = {"service"},
                .stacks = StackMode::Sampled,
                .properties = {{property::kArenas, "seen"},
                               {property::kSamplePeriod, "1000000000"},
                               {property::kSampleBias, "31748698"}}};
    }

    void allocate(uint32_t thread) {
        const auto site = static_cast<uint32_t>(random_.below(kSites));
        const Bytes usable = ToyAllocator::sizeOf(site % kClasses);
        live_.push_back(heap_.allocate(thread, site % kClasses));
        stream_.add(Event{.size = usable - Bytes{site / kClasses % 2 * 8},
                          .returned = Address{live_.back().address},
                          .usable = usable,
                          .thread = ThreadId{thread + 1},
                          .caller = wrapper_,
                          .stack = random_.below(kOneStackIn) == 0 ? stacks_[site] : StackId::None,
                          .arena = static_cast<ArenaId>(thread)});
    }

    // The newest blocks are at the back. One of those takes the place of a block that is freed at random.
    void release(uint32_t thread) {
        const size_t oldestRecent = live_.size() - kRecentBlocks;
        const size_t chosen = oldestRecent + random_.below(kRecentBlocks);
        if (random_.below(10) == 0) {
            std::swap(live_[chosen], live_[nextVictim_ % oldestRecent]);
            nextVictim_ = random_.below(oldestRecent);
            __builtin_prefetch(&live_[nextVictim_]);
        }
        stream_.add(Event{
            .released = Address{live_[chosen].address}, .thread = ThreadId{thread + 1}, .op = Op::Free});
        heap_.release(live_[chosen]);
        live_[chosen] = live_.back();
        live_.pop_back();
    }

    void samplePages() {
        const EventNumber now = stream_.nextEvent();
        PageSample sample{
            {now, now, Nanoseconds{raw(now) * kNanosecondsPerEvent}, Bytes{1 << 20}}, {}, {}, {}};
        for (uint32_t arena = 0; arena < kThreads; ++arena) {
            const AddressRange range = heap_.rangeOf(arena);
            if (range.size() == Bytes{}) continue;
            sample.mappings.push_back({range});
            sample.resident.push_back(range);
            sample.info.anonymous += range.size();
        }
        trace_.addPageSample(StreamId{1}, sample);
    }

    TraceScale scale_;
    TraceWriter trace_;
    StreamWriter stream_;
    Random random_;
    ToyAllocator heap_;
    std::vector<ToyAllocator::Block> live_;
    size_t nextVictim_ = 0;
    FrameId wrapper_ = FrameId::None;
    std::array<StackId, kSites> stacks_{};
};

}  // namespace

std::string largeTrace(TraceScale scale) {
    const std::string folder = testing::buildPath("bench-traces");
    const std::string path = fmt::format("{}/{}-{}.heapscape", folder, scale.events, scale.liveBlocks);
    std::filesystem::create_directories(folder);
    if (!std::filesystem::exists(path)) Generator(path, scale, TraceWriter::Mode::WhenClosed).finish();
    return path;
}

void growLargeTrace(const std::string& path, TraceScale scale, const std::vector<uint64_t>& lengths,
                    const std::function<void(uint64_t)>& look) {
    Generator generator(path, scale, TraceWriter::Mode::Live);
    for (const uint64_t length : lengths) {
        generator.runTo(length);
        generator.commit();
        look(length);
    }
    generator.finish();
}

}  // namespace heapscape::bench
