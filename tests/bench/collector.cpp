// How many events the collector can take. One figure is of the whole process, while it shares a core with the
// program. The others are of the merging thread alone, which is the part that more cores do not speed up.
// Two cores cannot keep that thread busy, so its rings are filled from a recording.

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "formats/store/segment_cursor.h"
#include "formats/text.h"
#include "recorder/collector/merger.h"
#include "tests/bench/recorded.h"

namespace heapscape::bench {
namespace {

using namespace testing;

double millionsASecondOnOneCore(const CostedProgram& program, const std::string& trace) {
    Process process(Words{"taskset", "-c", std::to_string(sched_getcpu())} + program.behind(recordTo(trace)));
    siginfo_t ended{};
    waitid(P_PID, static_cast<id_t>(process.pid()), &ended, WEXITED | WNOWAIT);
    const std::string status = readFile(fmt::format("/proc/{}/stat", process.pid()));
    const Words fields = split(status.substr(status.rfind(") ") + 2), ' ');
    const double seconds =
        (std::stod(fields.at(11)) + std::stod(fields.at(12))) / static_cast<double>(sysconf(_SC_CLK_TCK));
    process.wait();
    return static_cast<double>(losslessStream(trace).events()) / 1e6 / seconds;
}

// Shared memory as a probe would make it, with a ring for each thread of a recording.
class PlayedRings {
public:
    static constexpr uint32_t kRings = 4;
    static constexpr size_t kBytes = probe::slotOffset(kRings);

    PlayedRings() {
        if (ftruncate(memory_.get(), kBytes) != 0 || fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0)
            throw std::runtime_error("cannot make shared memory");
        base_ =
            static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory_.get(), 0));
        reinterpret_cast<probe::ImageHeader*>(base_)->rings = kRings;
        for (uint32_t index = 0; index < kRings; ++index)
            write(index, {std::bit_cast<uint64_t>(headOf(probe::RecordKind::ThreadStart, 2)), index + 1});
    }
    ~PlayedRings() { munmap(base_, kBytes); }

    recorder::Descriptor share() const { return recorder::Descriptor(dup(memory_.get())); }

    // Leaves out what would need a long record. Returns how many events it wrote.
    uint64_t play(std::span<const Event> events, uint64_t stamp) {
        uint64_t written = 0;
        for (const Event& event : events) {
            if (event.op == Op::Realloc || !probe::AllocationWord::fits(raw(event.size), raw(event.usable)))
                continue;
            const uint32_t index = raw(event.thread) % kRings;
            if (std::exchange(lastRing_, index) != index)
                write(index, {probe::StampWord::of(stamp + written)});
            if (isFree(event.op)) {
                write(index, {probe::ReleaseWord::of(event.op, raw(event.released))});
            } else {
                write(index,
                      {probe::AllocationWord::of(event.op, event.arena, raw(event.size), raw(event.usable)),
                       raw(event.returned), raw(event.caller)});
            }
            ++written;
        }
        return written;
    }

private:
    void write(uint32_t index, std::initializer_list<uint64_t> words) {
        auto& ring = *reinterpret_cast<probe::Ring*>(base_ + probe::slotOffset(index));
        const uint64_t head = ring.head.load(std::memory_order_relaxed);
        std::ranges::copy(words, ring.words() + head % probe::ringWords(index));
        ring.head.store(head + words.size(), std::memory_order_release);
    }

    recorder::Descriptor memory_{memfd_create("rings", MFD_ALLOW_SEALING)};
    char* base_ = nullptr;
    uint32_t lastRing_ = kRings;
};

double millionsASecondOfMerger(const std::string& recording, Encoding encoding, bool usesPool) {
    using namespace recorder;
    constexpr size_t kEventsPerMerge = 1 << 15;
    const Scratch scratch;
    PlayedRings rings;
    SharedImage shared(rings.share());
    RecordingStore store(scratch / "t", Overwrite::No, std::nullopt);
    TraceClock clock(probe::Settings{});
    ImageStreams streams(store, clock, {.id = store.newStream()});
    OwnMappings mappings(streams);
    SignSearch signs;
    UnseenWatch unseen(signs);
    Lineage lineage;
    Merger merger(shared, store, clock, streams, mappings, unseen, lineage);
    streams.heap().setEncoding(encoding, usesPool ? store.packer() : nullptr);

    const TraceReader reader(recording);
    const StreamId stream = reader.streams().at(0).id;
    uint64_t played = 0;
    Nanoseconds spent;
    Segment segment;
    for (const SegmentInfo& info : reader.segments(stream)) {
        reader.readSegment(stream, info, segment);
        for (std::span<const Event> rest = segment.events; !rest.empty();) {
            const size_t count = std::min(rest.size(), kEventsPerMerge);
            played += rings.play(rest.first(count), clock.update());
            rest = rest.subspan(count);
            const Nanoseconds began = probe::timeOn(CLOCK_THREAD_CPUTIME_ID);
            merger.mergeUpTo(clock.update());
            spent += probe::timeOn(CLOCK_THREAD_CPUTIME_ID) - began;
        }
    }
    streams.finish(Ending::Exited, clock.now());
    store.close();
    if (losslessStream(scratch / "t").events() != played) throw std::runtime_error("the merge lost events");
    return static_cast<double>(played) * 1e3 / static_cast<double>(raw(spent));
}

void measureCollector(const Settings& settings) {
    std::vector<Words> rows{{"million events a second", "whole collector, short of time",
                             "merging thread: compact", "quick", "with the pool"}};
    for (const CostedProgram& program : costedPrograms()) {
        if (program.name != "python" && program.name != "shell" && program.leavesACore) continue;
        if (!settings.wants(program.name)) continue;
        const Scratch scratch;
        const std::string trace = scratch / "t.heapscape";
        std::vector<double> columns[4];
        for (int round = 0; round < settings.rounds; ++round) {
            columns[0].push_back(millionsASecondOnOneCore(program, trace));
            columns[1].push_back(millionsASecondOfMerger(trace, Encoding::Compact, false));
            columns[2].push_back(millionsASecondOfMerger(trace, Encoding::Quick, false));
            columns[3].push_back(millionsASecondOfMerger(trace, Encoding::Compact, true));
        }
        Words& row = rows.emplace_back(Words{program.name});
        for (const auto& column : columns) row.push_back(fmt::format("{:.0f}", median(column)));
    }
    printTable(rows);
}

const Benchmark kCollector("collector", "the most events that the collector takes, and its serial part",
                           measureCollector);

}  // namespace
}  // namespace heapscape::bench
