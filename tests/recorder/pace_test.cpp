// How the collector gives way under load: the decisions, and the ways of encoding that they choose among.

#include <random>

#include "formats/codec/segment_codec.h"
#include "recorder/collector/pacer.h"
#include "recorder/collector/recording_store.h"
#include "recorder/collector/turns.h"
#include "recorder/system/idle_cores.h"
#include "tests/recorder/recorded.h"

namespace heapscape::recorder {
namespace {

// A ring that a program fills at a steady rate, and a collector whose cost follows its pace.
struct SimulatedLoad {
    static constexpr double kRingRecords = 250'000;

    double rate;  // records a second
    double idleCores;
    double compactCost = 60e-9;  // seconds a record
    double quickCost = 20e-9;
    double mergeCost = 10e-9;

    Pacer pacer{[this] { return idleCores; }};
    Pace pace;
    double time = 1;
    double cut = 1;
    double fullest = 0;
    double timeQuick = 0;

    void run(double seconds) {
        const auto at = [](double time) { return Nanoseconds{static_cast<uint64_t>(time * 1e9)}; };
        for (const double end = time + seconds; time < end;) {
            const double records = std::min((time - cut) * rate, kRingRecords);
            const bool isQuick = pace.encoding == Encoding::Quick;
            cut = time;
            time += records * (pace.usesPool ? mergeCost : isQuick ? quickCost : compactCost);
            fullest = std::max(fullest, records / kRingRecords);
            pace = pacer.after({at(cut), at(time), static_cast<uint64_t>(records), records / kRingRecords});
            time = std::max(time, cut + std::min(0.004, kRingRecords / 4 / rate));
            if (isQuick) timeQuick += time - cut;
        }
    }
};

TEST(Pacer, ChangesNothingForAProgramThatItKeepsUpWith) {
    SimulatedLoad load{.rate = 2e6, .idleCores = 0.8};
    load.run(5);
    EXPECT_EQ(load.pace, Pace{});
    EXPECT_EQ(load.timeQuick, 0);
}

TEST(Pacer, OneLateMergeIsNoReasonToGiveWay) {
    SimulatedLoad load{.rate = 6e6, .idleCores = 0.6};
    load.run(1);
    load.time += 0.1;
    load.run(1);
    EXPECT_EQ(load.fullest, 1);
    EXPECT_EQ(load.timeQuick, 0);
}

TEST(Pacer, GivesWayBeforeARingIsFullAndComesBack) {
    SimulatedLoad load{.rate = 20e6, .idleCores = 0.2};
    load.run(10);
    EXPECT_LT(load.fullest, 1);
    EXPECT_GT(load.timeQuick, 9);
    EXPECT_GE(load.pace.stackThinning, 3);
    load.rate = 1e6;
    load.run(4);
    EXPECT_EQ(load.pace, Pace{});
}

TEST(Pacer, CallsInThePoolWhereCoresAreIdle) {
    SimulatedLoad load{.rate = 30e6, .idleCores = 6};
    load.run(5);
    EXPECT_TRUE(load.pace.usesPool);
    EXPECT_LT(load.timeQuick, 0.2);
    load.rate = 1e6;
    load.run(1);
    EXPECT_EQ(load.pace, Pace{});
}

TEST(Pacer, LeavesTheCoresToAProgramThatWantsThemAll) {
    SimulatedLoad busy{.rate = 3e6, .idleCores = 0};
    busy.run(1);
    EXPECT_EQ(busy.pace, (Pace{Encoding::Quick, false, 2}));
    SimulatedLoad quiet{.rate = 20e3, .idleCores = 0};
    quiet.run(1);
    EXPECT_EQ(quiet.pace, Pace{});
}

TEST(IdleCores, CountOnlyTheAllowedProcessors) {
    const std::string text =
        "cpu  30 0 0 300 30 0 0 0 7 0\ncpu0 10 0 0 100 10 0 0 0 7 0\ncpu1 1 2 3 4 5 6 7 8 9 9\nintr 5 0\n";
    const ProcessorTimes times = ProcessorTimes::parse(text, {1, 5});
    EXPECT_EQ(times.idle, 9);
    EXPECT_EQ(times.total, 36);
}

TEST(Turns, ComeInTheOrderOfASort) {
    std::mt19937_64 random(1);
    std::vector<std::vector<uint64_t>> rings(7);
    std::vector<uint64_t> all;
    Turns<std::vector<uint64_t>> turns;
    for (auto& ring : rings) {
        for (auto count = 1 + random() % 300; count > 0; --count)
            ring.push_back(all.emplace_back(random() % 999));
        std::ranges::sort(ring, std::greater<>());
        turns.add({ring.back(), &ring});
    }
    std::vector<uint64_t> merged;
    while (!turns.empty()) {
        std::vector<uint64_t>& ring = *turns.first().owner;
        for (; !ring.empty() && ring.back() <= turns.secondStamp(); ring.pop_back())
            merged.push_back(ring.back());
        ring.empty() ? turns.removeFirst() : turns.postponeFirst(ring.back());
    }
    std::ranges::sort(all);
    EXPECT_EQ(merged, all);
}

Event numberedEvent(uint64_t number) {
    const Address block{0x10000 + number / 2 * 48};
    if (number % 2 == 1) return {.released = block, .op = Op::Free};
    return {.size = Bytes{number % 40}, .returned = block};
}

TEST(EncoderPool, GrowsWithItsWorkUpToItsLimit) {
    EncoderPool pool(3);
    EXPECT_EQ(pool.threads(), 0);
    std::vector<Event> events;
    for (uint64_t number = 0; number < kSegmentEvents; ++number) events.push_back(numberedEvent(number));
    std::vector<Segment> segments(
        12, {{.events = kSegmentEvents, .allocations = kSegmentEvents / 2}, events, {}});
    std::vector<std::shared_future<PackedSegment>> results;
    for (Segment& segment : segments) results.push_back(pool.pack(segment, Encoding::Compact));
    EXPECT_GE(pool.threads(), 1);
    EXPECT_LE(pool.threads(), 3);
    for (const auto& result : results) {
        std::vector<Event> decoded;
        unpackEvents(result.get().events, result.get().info, decoded);
        EXPECT_EQ(decoded.back().released, events.back().released);
    }
}

TEST(RecordingStore, SavesAStreamInOrderWhateverItsPace) {
    const testing::Scratch scratch;
    constexpr uint64_t kEvents = 900'000;
    {
        RecordingStore store(scratch / "t", Overwrite::No, std::nullopt);
        StreamWriter stream({.id = store.newStream()}, store.sink());
        std::mt19937_64 random(2);
        for (uint64_t number = 0; number < kEvents; ++number) {
            if (random() % 50'000 == 0) {
                stream.setEncoding(random() % 2 == 0 ? Encoding::Compact : Encoding::Quick,
                                   random() % 2 == 0 ? store.packer() : nullptr);
            }
            if (number % 1000 == 0) stream.add(Note{.time = Nanoseconds{number}});
            stream.add(numberedEvent(number));
        }
        stream.finish(Ending::Exited);
        store.close();
    }
    const testing::LoadedTrace trace(scratch / "t");
    EXPECT_EQ(trace.first().info.allocations, kEvents / 2);
    ASSERT_EQ(trace.first().events.size(), kEvents);
    for (uint64_t number = 0; number < kEvents; ++number) {
        Event event = trace.first().events[number];
        event.releasedAgo = 0;
        ASSERT_TRUE(event == numberedEvent(number)) << number;
    }
    ASSERT_EQ(trace.first().notes.size(), kEvents / 1000);
    for (const Note& note : trace.first().notes) ASSERT_EQ(raw(note.event), raw(note.time));
}

using Thinning = testing::Recorded;
HEAPSCAPE_ON(Thinning, "glibc");

// With the collector on its core, the program leaves none idle.
testing::Words onOneCore(const testing::Words& command) {
    using testing::operator+;
    return testing::Words{"taskset", "-c", std::to_string(sched_getcpu())} + command;
}

TEST_P(Thinning, StillWeighsBackToEveryAllocation) {
    outcome = testing::run(onOneCore(recordCommand({testing::program("spin_for"), "800"})));
    const testing::LoadedStream& heap = load().first();
    const StackSampling sampling(heap.info);
    double estimate = 0;
    double variance = 0;
    size_t thinned = 0;
    for (const Event& event : heap.events) {
        if (event.stack == StackId::None) continue;
        const double weight = 1 / sampling.probability(event.size, event.stackThinning);
        estimate += weight;
        variance += weight * weight;
        thinned += event.stackThinning != 0;
    }
    EXPECT_NEAR(estimate, heap.info.allocations, 6 * std::sqrt(variance));
    if (thinned == 0) GTEST_SKIP() << "the machine is too busy for a high rate of events";
}

TEST_P(Thinning, SparesARecordingOfAllStacks) {
    outcome =
        testing::run(onOneCore(recordCommand({testing::program("spin_for"), "600"}, {"--stacks", "all"})));
    const testing::LoadedStream& heap = load().first();
    EXPECT_GT(heap.info.allocations, 1000);
    for (const Event& event : heap.events)
        ASSERT_TRUE(!event.allocates() || (event.stack != StackId::None && event.stackThinning == 0));
}

}  // namespace
}  // namespace heapscape::recorder
