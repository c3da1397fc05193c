#include "tests/support/known_traces.h"

#include <random>

#include "formats/properties.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "tests/support/paths.h"

namespace heapscape::testing {
namespace {

constexpr uint64_t kPage = 4096;

class RandomHeap {
public:
    RandomHeap(StreamWriter& stream, unsigned seed) : stream_(stream), random_(seed) {}

    void step() {
        const uint64_t dice = random_() % 1000;
        const uint64_t now = raw(stream_.nextEvent());
        if (dice == 0) stream_.flush();
        if (dice < 5) return stream_.add({.released = Address{8}, .op = Op::Free});
        if (dice < 520 || live_.empty()) return allocate({}, now);
        auto victim = live_.lower_bound(randomAddress());
        if (victim == live_.end()) victim = live_.begin();
        const Address address{victim->first};
        if (dice < 525) return stream_.add({.released = address, .size = Bytes{1}, .op = Op::Realloc});
        KnownBlock& block = blocks[victim->second];
        block.died = now;
        if (dice < 530) {
            victim->second = blocks.size();
            stream_.add({.size = Bytes{block.size / 2}, .returned = address});
            return blocks.push_back({block.address, block.size / 2, now});
        }
        live_.erase(victim);
        if (dice < 600) return allocate({.released = address, .op = Op::Realloc}, now);
        stream_.add({.released = address, .op = Op::Free});
    }

    std::vector<KnownBlock> blocks;

private:
    uint64_t randomAddress() {
        static constexpr uint64_t kRegions[] = {0x550000001000, 0x7f0000000000, 0x7f0040000000};
        const uint64_t region = kRegions[random_() % 3];
        return region + random_() % (1U << 18) * 8;
    }

    void allocate(Event event, uint64_t now) {
        for (uint64_t size = random_() % (uint64_t{8} << random_() % 15);; size /= 2) {
            const uint64_t address = randomAddress();
            const auto above = live_.lower_bound(address);
            if (above != live_.end() && above->first < address + std::max<uint64_t>(size, 1)) continue;
            if (above != live_.begin() &&
                blocks[std::prev(above)->second].bytesWithin(address, address + 1) != 0)
                continue;
            live_[address] = blocks.size();
            blocks.push_back({address, size, now});
            event.size = Bytes{size};
            event.returned = Address{address};
            return stream_.add(event);
        }
    }

    StreamWriter& stream_;
    std::mt19937_64 random_;
    std::map<uint64_t, size_t> live_;
};

}  // namespace

std::vector<KnownBlock> writeRandomHeap(const std::string& path, uint64_t events, unsigned seed) {
    TraceWriter trace(path, Overwrite::No);
    StreamWriter stream({.id = StreamId{1}, .pid = 1, .beginning = Beginning::MidRun, .hasGaps = true},
                        trace);
    RandomHeap heap(stream, seed);
    while (raw(stream.nextEvent()) < events) heap.step();
    stream.finish(Ending::Exited);
    trace.close();
    return heap.blocks;
}

void writeStory(const std::string& path, Ending ending, uint64_t sessionBytes) {
    const std::string source = path + ".c";
    writeFile(source, "main();\nload_table();\nkeep_session(); // <b>\nmake_request();\n");
    TraceWriter trace(path, Overwrite::No);
    trace.setProperties({{property::kPageSize, std::to_string(kPage)}});
    StreamWriter stream({.id = StreamId{1},
                         .pid = 42,
                         .command = {"story<&>"},
                         .allocator = "example",
                         .stacks = StackMode::All,
                         .properties = {{property::kArenas, "seen"}}},
                        trace);
    trace.saveThread(StreamId{1}, {ThreadId{1}, 43, "worker"});
    StackInterner stacks;
    const auto frame = [&](const char* name, uint32_t line) {
        return stacks.frame({stacks.module({"story"}), line, {{name, source, line}}});
    };
    const StackId main = stacks.stack(StackId::None, frame("main", 1));
    const auto allocate = [&](uint64_t address, uint64_t size, const char* name, uint32_t line) {
        stream.add({.size = Bytes{size},
                    .returned = Address{address},
                    .usable = Bytes{size},
                    .thread = ThreadId{1},
                    .caller = frame(name, line),
                    .stack = stacks.stack(main, frame(name, line)),
                    .arena = address < kStoryDense ? ArenaId{0} : ArenaId{1}});
    };
    const auto sample = [&](uint64_t time, std::vector<uint64_t> regions) {
        stream.add(Note{.time = milliseconds(time)});
        PageSample pages{{stream.nextEvent(), stream.nextEvent(), milliseconds(time),
                          Bytes{(regions.size() * kStoryPages + 1) * kPage}},
                         {},
                         {},
                         {}};
        for (const uint64_t region : regions) {
            pages.resident.push_back({Address{region}, Address{region + kStoryPages * kPage}});
            pages.mappings.push_back({pages.resident.back()});
        }
        trace.addPageSample(StreamId{1}, pages);
    };

    sample(0, {});
    for (uint64_t page = 0; page < kStoryPages; ++page)
        allocate(kStoryDense + page * kPage, kPage, "load_table", 2);
    sample(10, {kStoryDense});
    for (uint64_t page = kStorySparse; page < kStorySparse + kStoryPages * kPage; page += kPage) {
        allocate(page, sessionBytes, "keep_session", 3);
        for (uint64_t part = 1; part < 4; ++part) allocate(page + part * 1024, 1024, "make_request", 4);
    }
    sample(20, {kStorySparse, kStoryDense});
    stream.add(Note{.kind = NoteKind::Mark, .time = milliseconds(900), .text = "drain"});
    for (uint64_t page = kStorySparse; page < kStorySparse + kStoryPages * kPage; page += kPage) {
        for (uint64_t part = 1; part < 4; ++part)
            stream.add({.released = Address{page + part * 1024}, .thread = ThreadId{1}, .op = Op::Free});
    }
    sample(1000, {kStorySparse, kStoryDense});
    trace.addStacks(stacks.takeNew());
    stream.finish(ending);
    trace.close();
}

}  // namespace heapscape::testing
