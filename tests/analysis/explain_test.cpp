// Sites, slabs and trims, on traces that are built to have a known answer.
#include <gtest/gtest.h>

#include <random>

#include "analysis/index/hole_makers.h"
#include "analysis/sites/layout_costs.h"
#include "analysis/sites/pinning.h"
#include "tests/analysis/trace_builder.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kBase = uint64_t{1} << 32;

std::shared_ptr<const Census> atEnd(const Heap& heap) {
    return heap.census(heap.summary().end, kQuiet);
}

TEST(Sites, EstimatesAddUpAndTheirIntervalsHoldTheTruth) {
    constexpr int kSites = 40;
    TraceBuilder builder;
    const StackSampling sampling(
        builder
            .begin({.pid = 1,
                    .stacks = StackMode::Sampled,
                    .properties = {{"sample_period", "131072"}, {"sample_bias", "4096"}}})
            .info());
    std::mt19937_64 random(1);
    std::map<std::string, double> truth;
    uint64_t address = kBase;
    for (int site = 0; site <= kSites; ++site) {
        const std::string name = "site" + std::to_string(site);
        const Event origin = site == kSites ? builder.from({name}) : builder.from({"xmalloc", name});
        for (int i = 0; i < 1500; ++i) {
            const uint64_t size = 16 + random() % (site % 2 == 0 ? 100 : 20'000);
            Event event = origin;
            if (std::generate_canonical<double, 53>(random) >= sampling.probability(Bytes{size}, 0))
                event.stack = StackId::None;
            builder.allocate(address += 32768, size, event);
            truth[name] += size;
        }
    }
    const Heap heap = builder.closeAndOpen();
    const Sites sites(heap);
    double total = 0;
    int covered = 0;
    for (const SiteCost& each : liveSites(sites, *atEnd(heap))) {
        const std::string name = sites.lineOf(each.site).function;
        total += each.cost.bytes;
        covered += std::abs(each.cost.bytes - truth.at(name)) <= each.margin + 0.01;
        EXPECT_EQ(each.estimated, name != "site40");
        EXPECT_LT(each.margin, truth.at(name) / 2);
    }
    EXPECT_NEAR(total, raw(atEnd(heap)->live), 1);
    EXPECT_GE(covered, kSites * 9 / 10);
}

TEST(Pinning, TellsMixedFromThinned) {
    TraceBuilder builder;
    builder.begin({.pid = 1, .stacks = StackMode::All});
    for (uint64_t i = 0; i < 64 * 30; ++i) {
        const bool survives = i % 64 == 0;
        builder.allocate(kBase + i * 64, 64,
                         builder.from({i >= 64 * 20 ? "cache"
                                       : survives   ? "symbol"
                                                    : "scratch"}));
    }
    for (uint64_t i = 0; i < 64 * 30; ++i) {
        if (i % 64 != 0) builder.release(kBase + i * 64);
    }
    builder.sample({rangeAt(kBase, 30 * kPage)});
    const Heap heap = builder.closeAndOpen();
    const Sites sites(heap);
    const std::vector<PinningSite> top = pinningSites(sites, *atEnd(heap), 5);
    ASSERT_EQ(top.size(), 2);
    EXPECT_EQ(sites.lineOf(top[0].site).function, "symbol");
    EXPECT_EQ(raw(top[0].pinned), 20 * (kPage - 64));
    EXPECT_EQ(raw(top[0].live), 20 * 64);
    EXPECT_EQ(top[0].cause, PinningCause::Mixed);
    EXPECT_TRUE(top[0].sizeClasses == std::vector{Bytes{64}});
    EXPECT_NEAR(top[0].medianAgeInEvents, heap.summary().events() - 640, 640);
    EXPECT_EQ(top[1].cause, PinningCause::Thinned);
    EXPECT_EQ(raw(top[1].compacted), kPage);

    const LocalityTable locality = measureLocality(sites, {}, heap.summary().end.event, kQuiet);
    EXPECT_EQ(locality.overall.pairs, 64 * 30 - 3);
    EXPECT_EQ(raw(locality.sites.front().medianDistance), 64);
    EXPECT_EQ(raw(locality.sites.back().medianDistance), kPage);
    EXPECT_EQ(locality.sites.back().withinPage, 0);
}

// The cache never shrinks, the symbols' site was once large elsewhere, and its later releases do not count
// yet.
TEST(Pinning, GoesByWhoFreedTheNeighboursUpToTheInstant) {
    constexpr uint64_t kSlots = 64 * 10;
    TraceBuilder builder;
    builder.begin({.pid = 1, .stacks = StackMode::All});
    const auto slot = [](uint64_t region, uint64_t i) { return kBase + region * kMebibyte + i * 64; };
    for (uint64_t i = 0; i < 4 * kSlots; ++i) builder.allocate(slot(0, i), 64, builder.from({"symbol"}));
    for (uint64_t i = 0; i < 4 * kSlots; ++i) builder.release(slot(0, i));
    for (uint64_t i = 0; i < kSlots; ++i) {
        builder.allocate(slot(1, i), 64, builder.from({i % 64 < 2 ? "symbol" : "scratch"}));
        builder.allocate(slot(2, i), 64, builder.from({"cache"}));
        if (i % 64 == 0) builder.allocate(slot(4, i), 64, builder.from({"loner"}));
    }
    for (uint64_t i = kSlots; i-- > 0;) {
        if (i % 64 == 0) continue;
        builder.release(slot(1, i));
        builder.release(slot(2, i));
        builder.allocate(slot(3, 2 * i), 128, builder.from({"cache"}));
    }
    const Instant at = builder.sample({rangeAt(kBase, 5 * kMebibyte)});
    for (uint64_t i = 0; i < 10 * kSlots; ++i) {
        builder.allocate(slot(1, i % kSlots | 1), 64, builder.from({"symbol"}));
        builder.release(slot(1, i % kSlots | 1));
    }
    const Heap heap = builder.closeAndOpen();
    const Sites sites(heap);
    const auto causesAt = [&](Instant instant) {
        std::map<std::string, std::string_view> causes;
        for (const PinningSite& site : pinningSites(sites, *heap.census(instant, kQuiet), 5))
            causes[sites.lineOf(site.site).function] = nameOf(site.cause);
        return causes;
    };
    const decltype(causesAt(at)) wanted = {{"symbol", "mixed"}, {"cache", "thinned"}, {"loner", "unknown"}};
    EXPECT_EQ(causesAt(at), wanted);
    EXPECT_EQ(causesAt(heap.summary().end).at("symbol"), "thinned");
}

TEST(Pinning, AFullLogKeepsTheHistoryOfSomeTiles) {
    constexpr size_t kLimit = 200;
    const StreamInfo stream{.endEvent = EventNumber{10'000}};
    HoleMakerLog whole(stream);
    HoleMakerLog bounded(stream, kLimit);
    std::mt19937 random(1);
    for (uint64_t event = 0; event < stream.events(); ++event) {
        const LiveBlock block{.address = Address{random() % 500 * kPage},
                              .size = Bytes{1 + random() % kPage},
                              .stack = StackId(2 + random() % 3)};
        for (HoleMakerLog* log : {&whole, &bounded}) log->release(block, 1, EventNumber{event});
    }
    using Histories = std::map<uint64_t, std::vector<std::tuple<uint64_t, uint64_t, StackId>>>;
    const auto historiesOf = [](const std::vector<TileClaim>& claims) {
        Histories histories;
        for (const TileClaim& claim : claims)
            histories[claim.tile].emplace_back(raw(claim.first), raw(claim.last), claim.stack);
        return histories;
    };
    const std::vector<TileClaim> kept = bounded.claims();
    EXPECT_LE(kept.size(), kLimit);
    EXPECT_GE(kept.size(), kLimit / 4);
    const Histories all = historiesOf(whole.claims());
    for (const auto& [tile, history] : historiesOf(kept)) {
        const auto& full = all.at(tile);
        EXPECT_TRUE(std::ranges::includes(full, history));
        // A claim may go only if the next took the tile soon after.
        for (auto claim = full.begin(); claim != full.end(); ++claim) {
            if (std::ranges::binary_search(history, *claim)) continue;
            ASSERT_NE(claim + 1, full.end());
            EXPECT_LT(std::get<0>(claim[1]) - std::get<0>(*claim), stream.events() / 48);
        }
    }
}

// jemalloc's 160-byte class has slabs of five pages; ours announce theirs.
TEST(Split, FreePagesOfAUsedSlabAreHoles) {
    for (const std::string allocator : {"jemalloc", "hsmalloc", "tcmalloc"}) {
        TraceBuilder builder;
        builder.begin({.pid = 1, .allocator = allocator});
        for (const uint64_t slab : {kBase, kBase + 5 * kPage}) {
            if (allocator == "hsmalloc")
                builder.note(
                    {.kind = NoteKind::SlabMade, .address = Address{slab}, .size = Bytes{5 * kPage}});
        }
        for (uint64_t i = 0; i < 256; ++i) builder.allocate(kBase + i * 160, 150, {.usable = Bytes{160}});
        for (uint64_t i = 0; i < 256; ++i) {
            if (i != 60) builder.release(kBase + i * 160);
        }
        builder.sample({rangeAt(kBase, 10 * kPage)});
        const Heap heap = builder.closeAndOpen();
        const Residency residency = *atEnd(heap)->residency;
        const uint64_t held = allocator == "tcmalloc" ? 1 : 5;
        EXPECT_EQ(raw(residency.point.split.holes), held * kPage - 160) << allocator;
        EXPECT_EQ(residency.pinned.at(0), held * kPage - 160);
        EXPECT_EQ(raw(residency.trim.bytes), (10 - held) * kPage);
        EXPECT_EQ(residency.trim.upperBound, allocator == "tcmalloc");
    }
}

TEST(Split, UnmappedPagesAreNoLongerTheHeapsAndTablesAreMetadata) {
    TraceBuilder builder;
    builder.note({.kind = NoteKind::Map, .address = Address{kBase}, .size = Bytes{100 * kPage}});
    builder.allocate(kBase + 10 * kPage, 90 * kPage);
    builder.release(kBase + 10 * kPage);
    builder.note(
        {.kind = NoteKind::Counter, .size = Bytes{4 * kPage}, .value = raw(ArenaCounter::MetadataBytes)});
    builder.note(
        {.kind = NoteKind::Unmap, .address = Address{kBase + 50 * kPage}, .size = Bytes{50 * kPage}});
    builder.sample({rangeAt(kBase, 100 * kPage)});
    const ResidentSplit split = builder.closeAndOpen().timeline().splits.at(0).split;
    EXPECT_EQ(raw(split.outsideMalloc), 50 * kPage);
    EXPECT_EQ(raw(split.metadata.value()), 4 * kPage);
    EXPECT_EQ(raw(split.retained), 46 * kPage);
}

TEST(Split, AForkedChildHasItsParentsFreePages) {
    TraceBuilder builder;
    builder.note({.kind = NoteKind::Map, .address = Address{kBase}, .size = Bytes{100 * kPage}});
    builder.allocate(kBase, kPage);
    builder.begin({.pid = 2,
                   .parent = StreamId{1},
                   .beginning = Beginning::Forked,
                   .fork = {EventNumber{1}, EventNumber{1}}});
    builder.sample({rangeAt(kBase, 110 * kPage)});
    builder.close();
    const ResidentSplit split = builder.open(StreamId{2}).timeline().splits.at(0).split;
    EXPECT_EQ(raw(split.live), kPage);
    EXPECT_EQ(raw(split.retained), 99 * kPage);
}

TEST(Split, AWindowPresumesThatPagesBetweenBlocksAreTheHeaps) {
    TraceBuilder builder;
    builder.begin({.pid = 1, .beginning = Beginning::MidRun});
    for (const uint64_t page : {0, 10, 40}) builder.allocate(kBase + page * kPage, kPage);
    const PageSampleInfo info{EventNumber{3}, EventNumber{3}, builder.note(), Bytes{50 * kPage}};
    const std::vector<Mapping> mappings = {{rangeAt(kBase, 20 * kPage)},
                                           {rangeAt(kBase + 20 * kPage, 30 * kPage), MappingKind::Break}};
    builder.writer().addPageSample(StreamId{1}, {info, mappings, {rangeAt(kBase, 50 * kPage)}, {}});
    EXPECT_EQ(raw(builder.closeAndOpen().timeline().splits.at(0).split.retained), (9 + 9) * kPage);
}

TEST(Arenas, AreAbandonedOnceTheirThreadsHaveExited) {
    TraceBuilder builder;
    for (const uint32_t thread : {1, 2, 3})
        builder.allocate(kBase + thread * kPage, 8,
                         {.thread = ThreadId{thread}, .arena = ArenaId(thread / 2)});
    builder.note({.kind = NoteKind::ThreadExit, .thread = ThreadId{2}});
    builder.release(kBase + 2 * kPage);
    builder.note({.kind = NoteKind::ThreadExit, .thread = ThreadId{3}});
    builder.release(kBase + kPage);
    builder.note({.kind = NoteKind::ThreadExit, .thread = ThreadId{1}});
    const Heap heap = builder.closeAndOpen();
    EXPECT_FALSE(heap.census(heap.resolve("3"), kQuiet)->groups.at(1).abandoned);
    EXPECT_TRUE(atEnd(heap)->groups.at(1).abandoned);
    EXPECT_FALSE(atEnd(heap)->groups.at(0).abandoned);
    const auto threadsAt = [&](const char* instant) {
        return heap.census(heap.resolve(instant), kQuiet)->groups.at(1).sizeClasses.at(0).threads;
    };
    EXPECT_EQ(threadsAt("2"), 1);
    EXPECT_EQ(threadsAt("end"), 0);
}

}  // namespace
}  // namespace heapscape::analysis
