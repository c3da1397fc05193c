// `record --regions`, against the program's own log of its calls.

#include <sstream>

#include "formats/properties.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using RecordedRegions = Recorded;
HEAPSCAPE_ON(RecordedRegions, "glibc", "hsmalloc", "jemalloc");

using LoggedCall = std::array<uint64_t, 3>;  // old, size, new

// The rule as docs/format.md gives it, with a set of the blocks that were kept.
std::vector<LoggedCall> sampleOfLog(const std::string& log, RegionSample regions) {
    std::vector<LoggedCall> sample;
    std::set<uint64_t> kept;
    std::istringstream lines(log);
    for (uint64_t old = 0, size = 0, made = 0; lines >> old >> size >> made;) {
        const bool failed = made == 0 && size != 0;
        const bool oldIsKept = failed ? kept.contains(old) : kept.erase(old) != 0;
        const bool newIsKept = made != 0 && (size >= 16384 || regions.chooses(Address{made}) ||
                                             regions.chooses(Address{made + size - 1}));
        if (newIsKept) kept.insert(made);
        if (newIsKept || failed) {
            sample.push_back({oldIsKept ? old : 0, size, made});
        } else if (oldIsKept) {
            sample.push_back({old, 0, 0});
        }
    }
    return sample;
}

TEST_P(RecordedRegions, AreExactlyTheChosenPartOfTheCallsAcrossAFork) {
    const LoadedTrace& trace = record({program("mixed_calls"), "60000"}, {"--regions", "8"});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    ASSERT_EQ(trace.streams.size(), 2);
    const RegionSample regions = property::regionSample(trace.first().info.properties);
    EXPECT_EQ(regions.oneIn(), 8);
    EXPECT_EQ(property::regionSample(trace.streams[1].info.properties), regions);

    std::vector<LoggedCall> recorded;
    for (const LoadedStream& stream : trace.streams) {
        for (const Event& event : stream.events)
            recorded.push_back({raw(event.released), raw(event.size), raw(event.returned)});
    }
    const std::vector<LoggedCall> expected = sampleOfLog(outcome.out, regions);
    EXPECT_GT(expected.size(), 5000);
    EXPECT_LT(expected.size(), 30000);
    // An allocator's library may bring a C++ runtime, which allocates before main.
    ASSERT_GE(recorded.size(), expected.size());
    ASSERT_LE(recorded.size(), expected.size() + 2);
    EXPECT_TRUE(std::equal(expected.rbegin(), expected.rend(), recorded.rbegin()));
}

TEST_P(RecordedRegions, StayConsistentWhenThreadsTradeBlocks) {
    const LoadedStream& heap = record({program("counting"), "4", "50000"}, {"--regions", "4"}).first();
    EXPECT_FALSE(heap.info.lostAny());
    EXPECT_EQ(heap.made(50001).size(), 100);
    EXPECT_LT(heap.info.allocations, 190000);
}

TEST_P(RecordedRegions, LeavePoolsWhole) {
    const size_t whole = record({program("pool")}).streams.at(1).events.size();
    const LoadedStream& pool = record({program("pool")}, {"--force", "--regions", "1024"}).streams.at(1);
    EXPECT_EQ(pool.events.size(), whole);
    EXPECT_TRUE(property::regionSample(pool.info.properties).isWhole());
}

using RegionsOnJemalloc = Recorded;
HEAPSCAPE_ON(RegionsOnJemalloc, "jemalloc");

TEST_P(RegionsOnJemalloc, GiveMapsTheArenaOfTheCallThatWasLeftOut) {
    Bytes mapped;
    for (const Note& note :
         record({program("small_and_huge")}, {"--regions", "256"}).first().notesOf(NoteKind::Map))
        mapped += note.arena == ArenaId{0} ? note.size : Bytes{};
    EXPECT_GE(raw(mapped), 40'000'000);
}

TEST(Waiting, NamesARemedyThatIsNotInUse) {
    const auto remedy = [](StackMode stacks, uint64_t regions) {
        return property::aboutWaiting(milliseconds(500), milliseconds(2000), stacks, regions).value();
    };
    EXPECT_TRUE(contains(remedy(StackMode::All, 1), "--stacks sampled"));
    EXPECT_TRUE(contains(remedy(StackMode::Sampled, 1), "--regions 16"));
    EXPECT_TRUE(contains(remedy(StackMode::Sampled, 64), "--regions 256"));
    EXPECT_FALSE(contains(remedy(StackMode::None, 1024), "--regions"));
}

TEST(RegionsOption, TakesOnlyAPowerOfTwo) {
    const Scratch scratch;
    for (const char* count : {"0", "10", "2048", "-4", "many"}) {
        const Outcome outcome = run(
            {buildPath("bin/heapscape"), "record", "-o", scratch / "t", "--regions", count, "--", "true"});
        EXPECT_NE(outcome.status, 0);
        EXPECT_TRUE(contains(outcome.err, "--regions")) << outcome.err;
        EXPECT_FALSE(std::filesystem::exists(scratch / "t"));
    }
}

TEST(RegionChoice, IsOneInEachRunAndFavoursNoPlaceInIt) {
    constexpr uint64_t kRuns = 4000;
    const RegionSample regions(16, 12345);
    std::array<int, 16> places{};
    for (uint64_t run = 0; run < kRuns; ++run) {
        int chosen = 0;
        for (uint64_t place = 0; place < 16; ++place) {
            if (!regions.chooses(Address{0x7f0000000000 + (run << 20) + (place << 16)})) continue;
            ++chosen;
            ++places[place];
        }
        ASSERT_EQ(chosen, 1);
    }
    for (const int count : places) EXPECT_NEAR(count, kRuns / 16.0, 75);
}

}  // namespace
}  // namespace heapscape::testing
