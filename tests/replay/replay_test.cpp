#include <gmock/gmock.h>
#include <malloc.h>

#include <random>
#include <set>

#include "formats/properties.h"
#include "recorder/replay/lasting_blocks.h"
#include "recorder/replay/passes.h"
#include "tests/replay/traces.h"
#include "tests/support/system_mimalloc.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kMiB = 1 << 20;

TEST(LastingBlocks, AgreeWithAMap) {
    replay::LastingBlocks blocks;
    std::map<Address, uint32_t> expected;
    std::mt19937_64 random(1);
    for (uint32_t slot = 0; slot < 50'000; ++slot) {
        const Address address{8 + random() % 20'000 * 8};
        const auto known = expected.extract(address);
        const replay::Placement* taken = blocks.take(address);
        ASSERT_EQ(taken != nullptr, !known.empty());
        if (taken != nullptr) {
            ASSERT_EQ(taken->slot, known.mapped());
        } else {
            blocks.add(address, {slot});
            expected[address] = slot;
        }
    }
}

class Replay : public ::testing::Test {
protected:
    Outcome attempt(const std::string& allocator, const Words& options = {}) {
        return heapscape(Words{"replay", source, "--allocator", allocator, "-o", output, "--force"} +
                         options);
    }

    Contents replay(const std::string& allocator = "glibc", const Words& options = {}) {
        const Outcome outcome = attempt(allocator, options);
        if (outcome.status != 0) throw std::runtime_error(outcome.err);
        said = outcome.err;
        return contentsOf(output);
    }

    uint64_t residentAtEnd(const std::string& allocator = "glibc", const Words& options = {}) {
        return raw(replay(allocator, options).samples.back().anonymous);
    }

    // Every kind of call, with frees across threads that come and go.
    void writeRandomTrace() {
        WrittenTrace trace(source);
        std::mt19937_64 random(1);
        std::vector<Address> live;
        uint32_t threads[] = {1, 2, 3, 4};
        for (uint32_t call = 0; call < 6000; ++call) {
            if (call % 10 == 0) trace.thread = ThreadId{threads[call == 0 ? 0 : random() % 4]};
            const uint64_t size = random() % (random() % 50 == 0 ? 300'000 : 300);
            const uint64_t kind = live.empty() ? 0 : random() % 7;
            if (kind >= 4) std::swap(live[random() % live.size()], live.back());
            if (kind < 3)
                live.push_back(trace.allocate(size, std::array{Op::Malloc, Op::Calloc, Op::New}[kind]));
            if (kind == 3) live.push_back(trace.allocate(size, Op::Aligned, {}, 3 + random() % 10));
            if (kind == 4) live.back() = trace.allocate(size + 1, Op::Realloc, live.back());
            if (kind > 4) trace.free(live.back()), live.pop_back();
            if (call % 1000 == 999) {
                trace.stream.add({.kind = NoteKind::ThreadExit, .thread = ThreadId{threads[3]++}});
            }
        }
        trace.close();
    }

    // Frees 16 MiB of small blocks beneath one that stays.
    static void leaveFreePages(WrittenTrace& trace) {
        std::vector<Address> blocks;
        for (int i = 0; i < 8192; ++i) blocks.push_back(trace.allocate(2048));
        trace.allocate(2048);
        for (const Address block : blocks) trace.free(block);
    }

    static void idle(WrittenTrace& trace, uint64_t seconds) {
        for (uint64_t tick = 1; tick <= 10 * seconds; ++tick)
            trace.stream.add({.kind = NoteKind::Tick, .time = milliseconds(100 * tick)});
    }

    replay::Script script() const {
        return replay::writeScript(std::make_shared<TraceReader>(source), StreamId{1}, {}, {}, {});
    }

    static size_t count(const Contents& contents, NoteKind kind) {
        return static_cast<size_t>(std::ranges::count(contents.notes, kind, &Note::kind));
    }

    Scratch scratch;
    const std::string source = scratch / "source.heapscape";
    const std::string output = scratch / "replay.heapscape";
    std::string said;
};

class ReplayOn : public Replay, public ::testing::WithParamInterface<const char*> {
    void SetUp() override {
        if (GetParam() == std::string("mimalloc") && systemMimallocIsFaulty())
            GTEST_SKIP() << kFaultOfMimalloc;
    }
};

TEST_P(ReplayOn, KeepsEveryCallAndWhichBlockItConcerns) {
    writeRandomTrace();
    const Contents recorded = contentsOf(source);
    const Contents replayed = replay(GetParam());
    EXPECT_EQ(replayed.stream.allocator, GetParam());
    ASSERT_EQ(replayed.events.size(), recorded.events.size());
    for (size_t i = 0; i < recorded.events.size(); ++i) {
        const auto essence = [](const Event& event) {
            return std::tuple(event.op, raw(event.size), event.thread, event.alignmentLog2, event.releasedAgo,
                              event.allocates());
        };
        ASSERT_EQ(essence(replayed.events[i]), essence(recorded.events[i])) << "event " << i;
        ASSERT_EQ(raw(replayed.events[i].returned) % (uint64_t{1} << recorded.events[i].alignmentLog2), 0U);
    }
    const Outcome check = heapscape({"check", output});
    EXPECT_EQ(check.status, 0) << check.out;
}

TEST_P(ReplayOn, NotesAMappingBeforeAnyBlockLiesInIt) {
    writeRandomTrace();
    const Contents replayed = replay(GetParam());
    if (!replayed.stream.properties.contains(property::kMaps)) GTEST_SKIP() << "ptrace is not allowed here";
    std::vector<Note> mappings;
    auto note = replayed.notes.begin();
    for (size_t i = 0; i < replayed.events.size(); ++i) {
        for (; note != replayed.notes.end() && raw(note->event) <= i; ++note) {
            if (note->kind == NoteKind::Map || note->kind == NoteKind::Unmap) mappings.push_back(*note);
        }
        const Address block = replayed.events[i].returned;
        const auto latest = std::find_if(mappings.rbegin(), mappings.rend(), [&](const Note& mapping) {
            return mapping.address <= block && block < mapping.address + mapping.size;
        });
        ASSERT_TRUE(block == Address{} || (latest != mappings.rend() && latest->kind == NoteKind::Map)) << i;
    }
}

INSTANTIATE_TEST_SUITE_P(Allocators, ReplayOn,
                         ::testing::Values("glibc", "jemalloc", "tcmalloc", "mimalloc", "tbb", "hsmalloc",
                                           "hsslab"));

TEST_F(Replay, ReproducesTheKernelsFigureForARealProgram) {
    recordSample(source, {"abandoned-pool", "10000"});
    const auto recorded = static_cast<double>(raw(contentsOf(source).samples.back().anonymous));
    EXPECT_NEAR(static_cast<double>(residentAtEnd()), recorded, 0.05 * recorded);
}

TEST_F(Replay, GivesAnExitedThreadsArenaToTheNextAndKeepsTheRecordedLimit) {
    WrittenTrace trace(source, {}, {{property::kCpus, "1"}});
    for (uint32_t thread = 1; thread <= 24; ++thread) {
        trace.thread = ThreadId{thread};
        trace.allocate(100);
        if (thread > 1 && thread <= 12)
            trace.stream.add({.kind = NoteKind::ThreadExit, .thread = trace.thread});
    }
    trace.close();
    const auto arenasOfFirst = [](const Contents& contents, size_t events) {
        std::set<ArenaId> arenas;
        for (size_t i = 0; i < events; ++i) arenas.insert(contents.events[i].arena);
        return arenas.size();
    };
    const Contents replayed = replay();
    EXPECT_EQ(arenasOfFirst(replayed, 12), 2U);
    EXPECT_EQ(arenasOfFirst(replayed, 24), 8U);
    EXPECT_EQ(arenasOfFirst(replay("MALLOC_ARENA_MAX=3 glibc"), 24), 3U);
}

TEST_F(Replay, TouchesALargeBlockOnlyAsFarAsItWasResident) {
    WrittenTrace trace(source);
    const Address page{(raw(trace.allocate(uint64_t{1} << 30, Op::Calloc)) + 4095) & ~uint64_t{4095}};
    trace.file.addPageSample(
        StreamId{1},
        {{EventNumber{1}, EventNumber{1}, {}, Bytes{100 * kMiB}}, {}, {{page, page + Bytes{8 * kMiB}}}, {}});
    trace.close();
    EXPECT_NEAR(static_cast<double>(residentAtEnd()), 9 * kMiB, 3 * kMiB);
}

TEST_F(Replay, RepeatsTheProgramsTrim) {
    WrittenTrace trace(source);
    leaveFreePages(trace);
    trace.stream.add({.kind = NoteKind::Tuning, .thread = trace.thread, .text = "malloc_trim"});
    trace.close();
    const Contents replayed = replay();
    EXPECT_GT(raw(replayed.samples.front().anonymous), 16 * kMiB);
    EXPECT_LT(raw(replayed.samples.back().anonymous), 4 * kMiB);
}

TEST_F(Replay, RepeatsTheProgramsMalloptFromWhereItWasCalled) {
    WrittenTrace trace(source);
    trace.allocate(200'000);
    trace.stream.add({.kind = NoteKind::Tuning,
                      .thread = trace.thread,
                      .address = Address{static_cast<uint64_t>(M_MMAP_THRESHOLD)},
                      .value = kMiB,
                      .text = "mallopt"});
    trace.allocate(200'000);
    trace.close();
    const std::vector<Event> events = replay().events;
    EXPECT_EQ(events.at(0).arena, ArenaId::None);  // a mapping of its own
    EXPECT_EQ(events.at(1).arena, ArenaId{0});
}

TEST_F(Replay, SeesGlibcsArenasUnlessHugePagesMoveItsHeaps) {
    WrittenTrace trace(source);
    trace.allocate(100);
    trace.close();
    const auto seesArenas = [&](const std::string& setting) {
        return replay("GLIBC_TUNABLES=glibc.malloc.hugetlb=" + setting + " glibc")
            .stream.properties.contains(property::kArenas);
    };
    EXPECT_TRUE(seesArenas("1"));
    EXPECT_FALSE(seesArenas("2"));
}

TEST_F(Replay, RepeatsTheProgramsPurgeButNoControlThatTakesAPointer) {
    WrittenTrace trace(source);
    leaveFreePages(trace);
    trace.stream.add({.kind = NoteKind::Tuning,
                      .thread = trace.thread,
                      .size = Bytes{8},
                      .value = 1,
                      .text = "mallctl arena.0.extent_hooks"});
    trace.stream.add({.kind = NoteKind::Tuning, .thread = trace.thread, .text = "mallctl arena.4096.purge"});
    trace.close();
    EXPECT_LT(residentAtEnd("jemalloc"), 10 * kMiB);
    EXPECT_NE(said.find("1 mallctl call"), std::string::npos) << said;
}

TEST_F(Replay, WaitsOutTheRecordedTimeOnlyWhereThatCanMatter) {
    for (const uint64_t seconds : {1, 3600}) {
        std::filesystem::remove(source);
        WrittenTrace trace(source);
        trace.allocate(100);
        trace.stream.add({.kind = NoteKind::Tick, .time = milliseconds(1000 * seconds)});
        trace.close();
        const Outcome outcome = attempt(seconds == 1 ? "jemalloc" : "glibc", {"--pace", "recorded"});
        ASSERT_EQ(outcome.status, 0) << outcome.err;
        EXPECT_NE(outcome.out.find(seconds == 1 ? "at the recorded pace" : "at full speed"),
                  std::string::npos);
        EXPECT_TRUE(seconds != 1 || outcome.seconds >= 1);
        EXPECT_EQ(contentsOf(output).stream.endTime, milliseconds(1000 * seconds));
    }
}

TEST_F(Replay, ShortensIdleTimeUnlessADelayWasSet) {
    WrittenTrace trace(source);
    trace.allocate(100);
    idle(trace, 1000);
    trace.allocate(100);
    trace.close();
    const replay::Script steps = script();
    const auto on = [&](const char* allocator) {
        return conditionsFor(steps, allocator, replay::Pace::Recorded);
    };
    EXPECT_EQ(waitingTime(steps, on("MALLOC_CONF=dirty_decay_ms:900000 jemalloc")), milliseconds(1'000'000));
    replay::Conditions conditions = on("jemalloc");
    EXPECT_EQ(waitingTime(steps, conditions), milliseconds(30'000));
    conditions.longestIdle = milliseconds(10);
    EXPECT_EQ(playInOrder(steps, conditions, {}).readings.back().at.time, milliseconds(1'000'000));
}

// jemalloc's manual: unused pages are purged over dirty_decay_ms, and while idle only by a background thread.
TEST_F(Replay, LetsABackgroundThreadDecayOnTheSimulatedClock) {
    WrittenTrace trace(source);
    leaveFreePages(trace);
    idle(trace, 400);
    trace.close();
    const auto decayingIn = [](const std::string& seconds) {
        return "MALLOC_CONF=background_thread:true,dirty_decay_ms:" + seconds + "000 jemalloc";
    };
    EXPECT_GT(residentAtEnd("jemalloc"), 16 * kMiB);
    EXPECT_GT(residentAtEnd(decayingIn("4000")), 16 * kMiB);
    const Contents decayed = replay(decayingIn("100"));
    EXPECT_LT(raw(decayed.samples.back().anonymous), 8 * kMiB);
    if (decayed.stream.properties.contains(property::kMaps)) {
        EXPECT_GT(count(decayed, NoteKind::Purge), 0U);
    }
}

TEST_F(Replay, GivesUpOnALibraryThatHangs) {
    WrittenTrace trace(source);
    trace.allocate(64);
    trace.close();
    const replay::Script steps = script();
    replay::Conditions conditions =
        conditionsFor(steps, "FLAW=hang " + buildPath("tests/libwrong-allocator.so"), replay::Pace::None);
    conditions.patience = milliseconds(100);
    EXPECT_THAT([&] { playInOrder(steps, conditions, {}); },
                ::testing::ThrowsMessage<replay::AllocatorFailure>(HasSubstr("it hung for 100 ms")));
}

TEST_F(Replay, StartsAForkedChildWithItsParentsBlocks) {
    ASSERT_EQ(heapscape({"record", "-o", source, "--", buildPath("tests/replay-forks")}).status, 0);
    const TraceReader reader(source);
    const StreamInfo& child = reader.streams().back();
    ASSERT_EQ(child.beginning, Beginning::Forked);
    const auto recorded = static_cast<double>(raw(reader.pageSamples(child.id).back().anonymous));
    EXPECT_NEAR(static_cast<double>(residentAtEnd("glibc", {"--pid", std::to_string(child.pid)})), recorded,
                0.05 * recorded);
    EXPECT_THAT(said, HasSubstr("4,000 blocks live at the start"));
    EXPECT_EQ(heapscape({"check", output}).status, 0);
}

TEST_F(Replay, ListsWhatDiffersFromTheRecordedRun) {
    WrittenTrace trace(
        source,
        {.allocator = "jemalloc",
         .properties = {{property::kAllocatorPath, "/opt/je.so"}, {property::kAllocatorVersion, "3.6"}}},
        {{property::kPageSize, "1024"}});
    trace.allocate(64, Op::New);
    trace.close();
    replay("jemalloc");
    for (const char* words :
         {"1 call of operator new", "page size was 1024", "/opt/je.so, of version 3.6", "no clock"})
        EXPECT_THAT(said, HasSubstr(words));
}

TEST_F(Replay, CopesWithABaselineAGapAndCallsThatFailed) {
    WrittenTrace trace(source, {.beginning = Beginning::Baseline, .firstEvent = EventNumber{500}});
    const Event inherited{.size = Bytes{64}, .returned = Address{0x1000}, .thread = trace.thread};
    trace.file.replaceBaseline(StreamId{1}, std::vector<BaselineBlock>{{inherited}});
    trace.stream.add({.released = inherited.returned,
                      .size = Bytes{UINT64_MAX},
                      .thread = trace.thread,
                      .op = Op::Realloc});
    trace.free(inherited.returned);
    trace.stream.add({.kind = NoteKind::Gap, .thread = trace.thread, .value = 7});
    trace.free(Address{0x2000});
    trace.close();

    const Contents replayed = replay();
    const Address block = TraceReader(output).storedBaseline(replayed.stream.id).at(0).allocation.returned;
    EXPECT_NE(block, inherited.returned);
    EXPECT_EQ(replayed.stream.firstEvent, EventNumber{500});
    EXPECT_EQ(replayed.stream.lostEvents, 7U);
    ASSERT_EQ(replayed.events.size(), 3U);
    EXPECT_FALSE(replayed.events[0].releases());
    EXPECT_EQ(replayed.events[1].released, block);
    for (const char* words : {"1 release", "1 call", "gaps", "1 block"})
        EXPECT_NE(said.find(words), std::string::npos) << said;
}

TEST_F(Replay, TakesAnotherToolsLog) {
    writeFile(source, "1 1 malloc(100)=0x1000\n1 1 realloc(0x1000,200)=0x2000\n1 1 free(0x2000)\n");
    const Contents replayed = replay();
    ASSERT_EQ(replayed.events.size(), 3U);
    EXPECT_EQ(replayed.events[2].released, replayed.events[1].returned);
}

TEST_F(Replay, SaysWhatIsWrongWithALibraryAndWritesNothing) {
    WrittenTrace trace(source);
    const Address first = trace.allocate(64);
    trace.allocate(64);
    trace.allocate(64, Op::Calloc);
    trace.allocate(128, Op::Realloc, first);
    trace.close();
    const std::string library = buildPath("tests/libwrong-allocator.so");
    for (const auto& [flaw, words] : {std::pair{"crash", "crashed"},
                                      {"refusal", "refused"},
                                      {"overlap", "overlap"},
                                      {"misalignment", "misaligned"},
                                      {"dirt", "not zero"},
                                      {"loss", "lost the block's contents"}}) {
        const Outcome outcome = attempt(std::string("FLAW=") + flaw + " " + library);
        EXPECT_EQ(outcome.status, 1) << flaw;
        EXPECT_NE(outcome.err.find(words), std::string::npos) << outcome.err;
        EXPECT_FALSE(std::filesystem::exists(output));
    }
    EXPECT_NE(attempt("/usr/lib/x86_64-linux-gnu/libm.so.6").err.find("did not take over malloc"),
              std::string::npos);
    EXPECT_EQ(attempt(library).status, 0);
}

TEST_F(Replay, LetsNoTraceChooseCode) {
    WrittenTrace trace(source,
                       {.properties = {{property::kAllocatorSettings,
                                        "FLAW=crash\nLD_PRELOAD=" + buildPath("tests/libwrong-allocator.so") +
                                            "\nMALLOC_TOP_PAD_=4096\n"}}});
    trace.allocate(64);
    trace.close();
    EXPECT_EQ(replay().stream.properties.at(property::kAllocatorSettings), "MALLOC_TOP_PAD_=4096\n");
}

TEST_F(Replay, OverwritesNothingUnasked) {
    writeRandomTrace();
    writeFile(output, "precious");
    EXPECT_EQ(heapscape({"replay", source, "--allocator", "glibc", "-o", output}).status, 1);
    EXPECT_EQ(readFile(output), "precious");
    EXPECT_EQ(heapscape({"replay", source, "--allocator", "glibc", "-o", source, "--force"}).status, 1);
}

}  // namespace
}  // namespace heapscape::testing
