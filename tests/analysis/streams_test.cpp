// Choosing a stream, forks, checkpoints and the cache, damage, and `check`.
#include <gmock/gmock.h>

#include <random>

#include "analysis/heap/check.h"
#include "analysis/heap/open.h"
#include "analysis/index/cache.h"
#include "analysis/state/occupancy.h"
#include "formats/store/database.h"
#include "tests/analysis/trace_builder.h"

namespace heapscape::analysis {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

StreamInfo forkOf(uint32_t parent, int64_t pid, uint64_t event) {
    return {.pid = pid,
            .parent = StreamId{parent},
            .beginning = Beginning::Forked,
            .fork = {EventNumber{event}, EventNumber{event}}};
}

uint32_t choose(const TraceBuilder& builder, const StreamChoice& choice = {}) {
    return raw(chooseStream(TraceReader(builder.path), choice, kQuiet));
}

CheckResult check(const TraceBuilder& builder) {
    return checkTrace(TraceReader(builder.path), kQuiet);
}

TEST(Streams, TheLargestPeakCountsWhatAChildInherits) {
    TraceBuilder builder;
    builder.begin({.pid = 10});
    builder.allocate(0x1000, 600);
    builder.allocate(0x2000, 400);
    builder.begin(forkOf(1, 11, 2));  // 1000 - 600 + 700
    builder.release(0x1000);
    builder.allocate(0x3000, 700);
    builder.begin(forkOf(1, 12, 1));  // 600 + 450
    builder.allocate(0x2000, 450);
    builder.begin(forkOf(2, 13, 1));  // 400 + 800, having forked before 0x3000 was made
    builder.allocate(0x3000, 800);
    builder.release(0x2000);
    builder.begin({.pid = 10, .parent = StreamId{1}});
    builder.allocate(0x1000, 900);
    builder.begin({.pid = 10, .parent = StreamId{5}, .pool = "nodes"});
    builder.allocate(0x1000, 99999);
    builder.close();

    EXPECT_EQ(choose(builder), 4);
    EXPECT_EQ(choose(builder, {.pid = 10}), 1);
    EXPECT_EQ(choose(builder, {.pid = 10, .image = 2}), 5);
    EXPECT_EQ(choose(builder, {.pool = "nodes"}), 6);
    EXPECT_THAT([&] { choose(builder, {.pid = 9}); },
                ::testing::ThrowsMessage<Error>(HasSubstr("--pid takes 10, 11, 12, 13")));
    EXPECT_THAT([&] { choose(builder, {.pool = "x"}); },
                ::testing::ThrowsMessage<Error>(HasSubstr("--pool takes nodes")));

    const Heap grandchild = builder.open(StreamId{4});
    EXPECT_EQ(raw(grandchild.summary().peakLive), 1200);
    EXPECT_EQ(grandchild.summary().unmatchedFrees, 0);
    EXPECT_TRUE(grandchild.census(grandchild.resolve("start"), kQuiet)->blocks.at(0).inherited);
    EXPECT_THAT(check(builder).problems, IsEmpty());
    EXPECT_THAT(check(builder).remarks, IsEmpty());
}

TEST(Streams, ManyForksCostOnePassAndCopiesDoNotWin) {
    constexpr uint64_t kEvents = 20'000;
    constexpr uint64_t kForks = 200;
    TraceBuilder builder;
    for (uint64_t i = 1; i <= kEvents; ++i) builder.allocate(i * 128, 100);
    for (uint64_t i = 1; i <= kForks; ++i) {
        builder.begin(forkOf(1, 100 + i, kEvents * i / kForks));
        builder.allocate(64, 10);
    }
    builder.close();
    uint64_t steps = 0;
    const Progress counting([&](std::string_view, double) { ++steps; });
    EXPECT_EQ(chooseStream(TraceReader(builder.path), {}, counting), StreamId{1});
    EXPECT_LE(steps, 3 * kForks);
}

TEST(Instants, AreNamedByEventTimeOrMark) {
    TraceBuilder builder;
    for (uint64_t i = 1; i <= 10; ++i) {
        builder.note({.kind = i == 4 ? NoteKind::Mark : NoteKind::Tick, .text = i == 4 ? "loaded" : ""});
        i <= 6 ? builder.allocate(i * 64, 8) : builder.release((i - 6) * 64);
    }
    const Heap heap = builder.closeAndOpen();
    const auto event = [&](const char* text) { return raw(heap.resolve(text).event); };
    EXPECT_THAT((std::vector{event("start"), event("end"), event("peak"), event("7"), event("2.5ms"),
                             event("mark:loaded")}),
                ElementsAre(0, 10, 6, 7, 2, 3));
    for (const char* wrong : {"11", "1s", "-1", "soon", "mark:x", ""})
        EXPECT_THROW(heap.resolve(wrong), Error) << wrong;
}

// Block i is made at event 2i and freed at event 2(i + kHeld) - 1, at an address that is not used again for
// long.
class LongTrace : public ::testing::Test {
protected:
    static constexpr uint64_t kBlocks = 750'000;
    static constexpr uint64_t kHeld = 150'000;
    static uint64_t addressOf(uint64_t block) { return (1 + block * 7919 % 400'009) * 256; }

    void SetUp() override {
        setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
        for (uint64_t i = 0; i < kBlocks; ++i) {
            builder.allocate(
                addressOf(i), i % 200,
                {.usable = Bytes{200}, .thread = ThreadId(1 + i % 3), .op = Op::New, .alignmentLog2 = 5});
            i + 1 >= kHeld ? builder.release(addressOf(i + 1 - kHeld)) : builder.allocate(0, 1);
        }
        builder.close();
        fs::permissions(builder.path, fs::perms::owner_read);
    }
    size_t filesInCache() const {
        return std::distance(fs::directory_iterator(cache.path() / "heapscape"), {});
    }

    const testing::Scratch cache;
    TraceBuilder builder;
};

TEST_F(LongTrace, IsIndexedOnceAndReadFromCheckpoints) {
    const std::string before = testing::readFile(builder.path);
    const auto reader = std::make_shared<TraceReader>(builder.path);
    Progress cancelling([&](std::string_view, double fraction) {
        if (fraction > 0.2) cancelling.cancel();
    });
    EXPECT_THROW(Heap(reader, StreamId{1}, cancelling), Cancelled);
    EXPECT_EQ(filesInCache(), 0);

    const Bytes peak = builder.open().summary().peakLive;
    uint64_t steps = 0;
    const Progress counting([&](std::string_view, double) { ++steps; });
    const Heap heap(reader, StreamId{1}, counting);
    EXPECT_EQ(steps, 0);
    EXPECT_EQ(heap.summary().peakLive, peak);

    constexpr uint64_t kMade = 550'000;
    const auto census = heap.census(heap.atEvent(EventNumber{2 * kMade}), counting);
    EXPECT_EQ(steps, 1);
    std::vector<LiveBlock> wanted;
    for (uint64_t i = kMade + 1 - kHeld; i < kMade; ++i) {
        wanted.push_back({Address{addressOf(i)},
                          Bytes{i % 200},
                          2 * i,
                          uint32_t(200 - i % 200),
                          ThreadId(1 + i % 3),
                          {},
                          {},
                          ArenaId::None,
                          Op::New,
                          5});
    }
    std::sort(wanted.begin(), wanted.end(), [](auto& a, auto& b) { return a.address < b.address; });
    EXPECT_TRUE(census->blocks == wanted);
    EXPECT_EQ(census->groups.at(0).totals.allocations, kMade / 3 + 1);
    EXPECT_EQ(testing::readFile(builder.path), before);
    EXPECT_EQ(std::distance(fs::directory_iterator(builder.scratch.path()), {}), 1);

    fs::resize_file(fs::directory_iterator(cache.path() / "heapscape")->path(), 1000);
    EXPECT_EQ(builder.open().summary().peakLive, peak);
    EXPECT_EQ(filesInCache(), 2);
}

TEST(Cache, DropsWhatWasUsedLongestAgo) {
    const testing::Scratch cache;
    setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
    setenv("HEAPSCAPE_CACHE_LIMIT", "25K", 1);
    TraceBuilder builder;
    builder.close();
    const TraceReader reader(builder.path);
    const auto entry = [&](const char* name) { return CacheEntry(reader, name, UINT64_MAX); };
    const auto keep = [&](const char* name, size_t size) {
        std::vector<uint8_t> noise(size);
        std::generate(noise.begin(), noise.end(), std::mt19937());
        const auto index = entry(name).create();
        index->put("noise", noise);
        entry(name).keep(*entry(name).create(), *index);
    };
    keep("a", 10'000);
    keep("b", 10'000);
    for (const auto& file : fs::directory_iterator(cache.path() / "heapscape"))
        fs::last_write_time(file, file.last_write_time() - std::chrono::hours(1));
    EXPECT_TRUE(entry("a").open());
    // An entry whose size cannot be read, as when another process has just removed it, takes no room.
    fs::create_directory(cache.path() / "heapscape/unreadable.index");
    keep("c", 10'000);
    keep("too large", 30'000);
    unsetenv("HEAPSCAPE_CACHE_LIMIT");
    EXPECT_TRUE(entry("a").open() && entry("c").open());
    EXPECT_FALSE(entry("b").open() || entry("too large").open());
}

TEST(Damage, WhatPrecedesItIsUsedAndCheckFindsIt) {
    for (const std::string harm : {"UPDATE event_blocks SET packed_events = zeroblob(40) WHERE position = 2",
                                   "DELETE FROM event_blocks WHERE position = 2"}) {
        TraceBuilder builder;
        for (uint64_t i = 1; i <= 500; ++i) {
            builder.allocate(i * 64, 10);
            if (i % 100 == 0) builder.stream().flush();
        }
        builder.sample({rangeAt(0, kMebibyte)});
        builder.close();
        EXPECT_THAT(check(builder).problems, IsEmpty());
        Database(builder.path, Database::Access::Write, "").executeScript(harm);
        const Heap heap = builder.open();
        EXPECT_FALSE(heap.complete());
        EXPECT_EQ(heap.warnings().size(), 1);
        EXPECT_EQ(raw(heap.census(heap.resolve("end"), kQuiet)->live), 2000);
        EXPECT_EQ(heap.census(heap.resolve("150"), kQuiet)->blocks.size(), 150);
        EXPECT_EQ(check(builder).problems.size(), 1) << harm;
    }
}

TEST(Check, FindsImpossibleEventsUnlessAGapExplainsThem) {
    for (const bool gap : {false, true}) {
        TraceBuilder builder;
        if (gap) builder.note({.kind = NoteKind::Gap, .value = 3});
        builder.allocate(0x1000, 100);
        builder.allocate(0x1000, 100);
        builder.allocate(0x1063, 1);
        builder.allocate(0x1064, 1);
        builder.release(0x9000);
        builder.close();
        const CheckResult result = check(builder);
        const std::vector<std::string>& found = gap ? result.remarks : result.problems;
        EXPECT_THAT(
            found, Contains("1 call returned the address of a live block; the first is event 1, at 0x1000."));
        EXPECT_THAT(
            found,
            Contains("1 call returned a block that overlaps a live one; the first is event 2, at 0x1063."));
        EXPECT_THAT(found,
                    Contains("1 call released a block that is not live; the first is event 4, at 0x9000."));
        EXPECT_EQ(result.problems.empty(), gap);
    }
}

TEST(Check, OccupancyAgreesWithAMapOfBytes) {
    std::mt19937 random(1);
    Occupancy occupancy;
    std::string bytes(20'000, ' ');
    std::vector<AddressRange> taken;
    for (int i = 0; i < 40'000; ++i) {
        const AddressRange range = rangeAt(random() % 19'000, 1 + random() % (i % 50 == 0 ? 900 : 9));
        const bool isFree = bytes.substr(raw(range.begin), raw(range.size())).find('x') == bytes.npos;
        ASSERT_EQ(occupancy.claim(range), isFree);
        if (isFree) {
            std::fill_n(&bytes[raw(range.begin)], raw(range.size()), 'x');
            taken.push_back(range);
        }
        if (i / 5000 % 2 == 0 || taken.empty()) continue;
        std::swap(taken[random() % taken.size()], taken.back());
        occupancy.release(taken.back());
        std::fill_n(&bytes[raw(taken.back().begin)], raw(taken.back().size()), ' ');
        taken.pop_back();
    }
}

}  // namespace
}  // namespace heapscape::analysis
