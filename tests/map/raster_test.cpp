// Rasters against a naive model that knows every block and adds them up cell by cell.
#include "analysis/map/raster.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "analysis/index/checkpoint.h"
#include "analysis/index/landmarks.h"
#include "analysis/map/narrow_replay.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/support/known_traces.h"
#include "tests/support/paths.h"

namespace heapscape::map {
namespace {

using testing::KnownBlock;
using testing::kStoryEvents;
using testing::kStoryPages;

const analysis::Progress kQuiet;

class Map : public ::testing::Test {
protected:
    Map() { setenv("XDG_CACHE_HOME", scratch_.path().c_str(), 1); }
    const HeapMap& open() { return map_.emplace(std::make_shared<TraceReader>(path_), StreamId{1}, kQuiet); }

    void write(const std::vector<Event>& events) {
        TraceWriter trace(path_, Overwrite::No);
        StreamWriter stream({.id = StreamId{1}}, trace);
        for (const Event& event : events) stream.add(event);
        stream.finish(Ending::Exited);
        trace.close();
    }

    // The bytes in each row of the blocks that are live at an instant and are wanted.
    template <typename Wanted>
    std::vector<uint64_t> naiveColumn(const Raster& raster, uint64_t instant, Wanted wanted) const {
        std::vector<uint64_t> bytes(raster.rows.count());
        for (const KnownBlock& block : blocks_) {
            if (!block.liveAt(instant) || !wanted(block)) continue;
            const KnownBlock folded{map_->addresses().offsetOf(Address{block.address}), block.size, 0};
            for (size_t row = 0; row < bytes.size(); ++row)
                bytes[row] += folded.bytesWithin(raster.rows[row].begin, raster.rows[row].end);
        }
        return bytes;
    }

    void expectNaive(const Viewport& view, Source source, size_t columns = 16) {
        const Raster raster = render(*map_, {view, columns, 23}, source, kQuiet);
        for (size_t column = 0; column < columns; ++column) {
            const auto instant =
                static_cast<uint64_t>(view.from + (static_cast<double>(column) + 0.5) * view.width() /
                                                      static_cast<double>(columns)) +
                1;
            const auto bytes = naiveColumn(raster, instant, [](const KnownBlock&) { return true; });
            for (size_t row = 0; row < bytes.size(); ++row) {
                ASSERT_EQ(raster.at(column, row).live, share(bytes[row], raster.rows[row].size()))
                    << "source " << int{raw(source)} << ", instant " << instant << ", row " << row;
                ASSERT_TRUE(bytes[row] == 0 || raster.at(column, row).used);
            }
        }
    }

    void expectNarrowReplay(AddressRange range, uint64_t instant) {
        using Life = std::array<uint64_t, 4>;
        std::set<Life> expected;
        for (const KnownBlock& block : blocks_) {
            if (block.liveAt(instant) && block.bytesWithin(raw(range.begin), raw(range.end)) != 0)
                expected.insert({block.address, block.size, block.born, block.died});
        }
        std::set<Life> found;
        for (const auto& block : NarrowReplay(*map_, range, EventNumber{instant}, kQuiet).live()) {
            const auto died = findDeath(*map_, block, EventNumber{instant}, kQuiet);
            found.insert({raw(block.address), raw(block.size), block.birth, died ? raw(*died) : UINT64_MAX});
        }
        EXPECT_EQ(found, expected) << raw(range.begin) << " at " << instant;
    }

    testing::Scratch scratch_;
    std::string path_ = scratch_ / "trace.heapscape";
    std::vector<KnownBlock> blocks_;
    std::optional<HeapMap> map_;
};

TEST_F(Map, EverySourceAgreesWithTheNaiveModelAtEveryZoom) {
    blocks_ = testing::writeRandomHeap(path_, 2000, 1);
    const double top = open().whole(Across::Events).high;
    ASSERT_EQ(map_->zoom().levels[0].stride, 1U);
    for (const Source source : {Source::Levels, Source::Pages, Source::Blocks}) {
        expectNaive(map_->whole(Across::Events), source);
        expectNaive({Across::Events, 500.3, 1900, top / 3, top / 2}, source);
        expectNaive({Across::Events, 1990, 2000, top / 2, top / 2 + 9000}, source);
        expectNaive({Across::Events, 0, 5, 0, 2 * top}, source);
    }
}

TEST_F(Map, ALongStreamIsReadFromItsKeys) {
    blocks_ = testing::writeRandomHeap(path_, 500'000, 2);
    const double top = open().whole(Across::Events).high;
    const Level& level = map_->zoom().levels[0];
    ASSERT_TRUE(std::any_of(level.tiles.begin(), level.tiles.end(),
                            [](const Tile& tile) { return tile.kind == TileKind::KeyStart; }));
    expectNaive({Across::Events, 499'000, 499'900, top / 4, top / 4 + 300'000}, Source::Pages, 2);
    // Every batch of the indexing pass ends a column, so the levels are exact there.
    const auto edge = static_cast<double>(raw(map_->zoom().batches.back()));
    expectNaive({Across::Events, edge - 1, edge, 0, top / 50}, Source::Levels, 1);
}

TEST_F(Map, TheCoarseLevelAgreesWithTheFineOne) {
    TraceWriter trace(path_, Overwrite::No);
    StreamWriter stream({.id = StreamId{1}}, trace);
    constexpr uint64_t kRing = 5000;
    const auto address = [](uint64_t number) { return Address{0x100000 + number % (3 * kRing) * 320}; };
    for (uint64_t number = 0; raw(stream.nextEvent()) < 1 << 25; ++number) {
        stream.add({.size = Bytes{300}, .returned = address(number)});
        if (number >= kRing) stream.add({.released = address(number - kRing), .op = Op::Free});
    }
    stream.finish(Ending::Exited);
    trace.close();
    ASSERT_EQ(open().zoom().levels.size(), 2U);
    // One wide column, whose centre is an edge of the coarse level's columns.
    const double centre = 200 * kSegmentEvents - 0.5;
    const Viewport whole = map_->whole(Across::Events);
    const Raster coarse = render(*map_, {{Across::Events, centre - 1e6, centre + 1e6, 0, whole.high}, 1, 300},
                                 Source::Levels, kQuiet);
    const Raster fine =
        render(*map_, {{Across::Events, centre, centre, 0, whole.high}, 1, 300}, Source::Pages, kQuiet);
    EXPECT_EQ(coarse.cells, fine.cells);
    EXPECT_NEAR(std::count_if(fine.cells.begin(), fine.cells.end(), [](Cell cell) { return cell.live != 0; }),
                100, 2);
}

TEST_F(Map, CategoriesAndFiltersAgreeWithTheNaiveModel) {
    blocks_ = testing::writeRandomHeap(path_, 3000, 3);
    Viewport view = open().whole(Across::Events);
    view.from = 700;
    Classifier classifier{Colouring::SizeClass, {{"small", 0}, {"large", 1}}, [](const auto& block) {
                              return raw(block.size) > 5000;
                          }};
    addFilter(classifier, *map_, {.size = {Bytes{100}, Bytes{110}}}, {});
    const Raster raster = render(*map_, {view, 12, 90, classifier}, Source::Blocks, kQuiet);
    for (size_t column = 0; column < raster.columns(); ++column) {
        const uint64_t instant = raw(raster.instants[column].event);
        const auto small =
            naiveColumn(raster, instant, [](const KnownBlock& block) { return block.size <= 5000; });
        const auto large =
            naiveColumn(raster, instant, [](const KnownBlock& block) { return block.size > 5000; });
        const auto lit = naiveColumn(
            raster, instant, [](const KnownBlock& block) { return block.size >= 100 && block.size <= 110; });
        for (size_t row = 0; row < lit.size(); ++row) {
            ASSERT_EQ(raster.at(column, row).key, large[row] > small[row]);
            ASSERT_EQ(raster.at(column, row).light, lit[row] != 0 ? Light::Yes : Light::No);
        }
    }
}

// Wide columns come from the leavers alone, and a view that ends early from a later checkpoint too.
TEST_F(Map, AFilterOnALongStreamAgreesWithTheNaiveModel) {
    blocks_ = testing::writeRandomHeap(path_, 1'150'000, 5);
    Classifier classifier;
    addFilter(classifier, open(), {.size = {Bytes{100}, Bytes{101}}}, {});
    const auto isWanted = [](const KnownBlock& block) { return block.size == 100 || block.size == 101; };
    const double top = map_->whole(Across::Events).high;
    for (const auto& [from, to] :
         {std::pair(0.0, 1.15e6), std::pair(0.2e6, 0.201e6), std::pair(1.1e6, 1.101e6)}) {
        const Raster raster =
            render(*map_, {{Across::Events, from, to, 0, top}, 4, 50, classifier}, Source::Blocks, kQuiet);
        for (size_t column = 0; column < raster.columns(); ++column) {
            const uint64_t instant = raw(raster.instants[column].event);
            EXPECT_NEAR(static_cast<double>(instant),
                        from + (static_cast<double>(column) + 0.5) * (to - from) / 4, (to - from) / 4);
            const auto all = naiveColumn(raster, instant, [](const KnownBlock&) { return true; });
            const auto lit = naiveColumn(raster, instant, isWanted);
            for (size_t row = 0; row < all.size(); ++row) {
                ASSERT_EQ(raster.at(column, row).live, share(all[row], raster.rows[row].size()));
                ASSERT_EQ(raster.at(column, row).light, lit[row] != 0 ? Light::Yes : Light::No);
            }
        }
    }
}

TEST_F(Map, OutlinesAndInspectionGiveBlocksFromBirthToDeath) {
    blocks_ = testing::writeRandomHeap(path_, 2000, 4);
    open();
    const Raster raster = render(*map_, {map_->whole(Across::Events), 2000, 300}, Source::Blocks, kQuiet);
    ASSERT_GT(raster.outlines.size(), 5U);
    for (const BlockLife& life : raster.outlines) {
        const auto known = std::find_if(blocks_.begin(), blocks_.end(), [&](const KnownBlock& block) {
            return block.born == life.block.birth;
        });
        EXPECT_EQ(raw(life.died.value_or(EventNumber{UINT64_MAX})), known->died);
        const EventNumber instant{known->born + 1};
        EXPECT_EQ(inspect(*map_, instant, rangeOf(Address{known->address + 5}, Bytes{1}), kQuiet).block,
                  life.block);
        EXPECT_EQ(findDeath(*map_, life.block, instant, kQuiet), life.died);
    }
}

TEST_F(Map, ANarrowReplayAgreesWithTheNaiveModelDespiteLostFrees) {
    blocks_ = testing::writeRandomHeap(path_, 60'000, 7);
    const AddressAxis& axis = open().addresses();
    std::mt19937_64 random(7);
    for (int round = 0; round < 60; ++round) {
        const uint64_t instant = random() % 60'001;
        const Offset low = random() % axis.size();
        expectNarrowReplay(axis.addressesOf({low, low + 1 + random() % 9000}), instant);
    }
}

// Enough blocks for a checkpoint of several parts, then batches that each touch a few pages.
TEST_F(Map, ANarrowReplayStartsFromPartOfALaterCheckpoint) {
    constexpr uint64_t kSlots = 70'000;
    constexpr uint64_t kBase = 0x100000;
    std::vector<Event> events;
    std::vector<size_t> holders(kSlots);
    const auto allocate = [&](uint64_t slot) {
        holders[slot] = blocks_.size();
        blocks_.push_back({kBase + slot * 1000, 1 + events.size() % 1000, events.size()});
        events.push_back({.size = Bytes{blocks_.back().size}, .returned = Address{blocks_.back().address}});
    };
    std::mt19937_64 random(8);
    for (uint64_t slot = 0; slot < kSlots; ++slot) allocate(slot);
    while (events.size() < 1'500'000) {
        const uint64_t slot = random() % 20 == 0 ? random() % kSlots : 0;
        blocks_[holders[slot]].died = events.size();
        events.push_back({.released = Address{kBase + slot * 1000}, .op = Op::Free});
        allocate(slot);
    }
    write(events);
    ASSERT_GT(open().heap().checkpointBefore(EventNumber{1'400'000}).liveBlocks, 60'000U);
    for (const uint64_t slot : {1, 16'383, 16'384, 32'768, 50'000, 69'998}) {
        const Address low{kBase + slot * 1000 + 1};
        for (const uint64_t instant : {900'000, 1'450'000})
            expectNarrowReplay({low, low + Bytes{3000}}, instant);
    }
}

TEST_F(Map, TheAxisFoldsUnusedAddressesAwayAndNamesTheRest) {
    testing::writeStory(path_);
    const AddressAxis& axis = open().addresses();
    EXPECT_EQ(axis.size(), 2 * kStoryPages * kMapPage);
    EXPECT_EQ(axis.offsetOf(Address{testing::kStoryDense + 7}), axis.size() / 2 + 7);
    EXPECT_EQ(axis.offsetOf(Address{testing::kStoryDense / 2}), axis.size() / 2);
    EXPECT_EQ(axis.addressAt(9), Address{testing::kStorySparse + 9});
    EXPECT_EQ(axis.regionAt(0)->name, "arena 0");
    EXPECT_EQ(axis.regionAt(axis.size() - 1)->name, "arena 1");
}

TEST_F(Map, APauseIsWideInWallTimeAndResidencyFollowsTheSamples) {
    testing::writeStory(path_);
    open();
    const Raster raster = render(*map_, {map_->whole(Across::Time), 200, 2}, Source::Levels, kQuiet);
    for (size_t column = 5; column < 179; ++column)
        EXPECT_EQ(raw(raster.instants[column].event), 5 * kStoryPages);
    EXPECT_EQ(raster.at(0, 0), Cell{});
    EXPECT_EQ(raster.at(100, 0).live, share(64 + 3 * 1024, 4096));
    const Raster end =
        render(*map_, {{Across::Events, kStoryEvents, kStoryEvents, 0, raster.view.high}, 1, 2},
               Source::Pages, kQuiet);
    EXPECT_EQ(end.at(0, 0), (Cell{.live = share(64, 4096), .resident = 255, .used = true}));
}

TEST_F(Map, TheFreeBytesOfANewPageAreResidentBeforeTheNextSample) {
    testing::writeStory(path_);
    open();
    const Raster raster =
        render(*map_, {{Across::Events, 3000, 3001, 256, 512}, 1, 1}, Source::Blocks, kQuiet);
    EXPECT_EQ(raster.at(0, 0), (Cell{.resident = 255, .used = true}));
}

TEST_F(Map, ABlockWhoseAddressCameBackLeavesOnlyOnce) {
    TraceWriter trace(path_, Overwrite::No);
    StreamWriter stream({.id = StreamId{1}, .hasGaps = true}, trace);
    stream.add(Event{.size = Bytes{2000}, .returned = Address{0x10800}});
    for (const uint64_t size : {100, 200})
        stream.add(Event{.size = Bytes{size}, .returned = Address{0x10000}});
    for (int i = 0; i < 3; ++i) stream.add(Event{.released = Address{0x10000}, .op = Op::Free});
    stream.finish(Ending::Exited);
    trace.close();
    blocks_ = {{0x10800, 2000, 0}, {0x10000, 100, 1, 2}, {0x10000, 200, 2, 3}};
    open();
    for (const Source source : {Source::Levels, Source::Pages, Source::Blocks})
        expectNaive(map_->whole(Across::Events), source, 6);
}

TEST(Landmarks, LateMarksAreKeptAndThoseLeftOutAreCounted) {
    constexpr uint64_t kRequests = 5 * LandmarkChooser::kMaxMoments;
    LandmarkChooser chooser;
    for (uint64_t i = 0; i < kRequests; ++i)
        chooser.add({.kind = NoteKind::Mark, .event = EventNumber{i}, .text = "request"}, {});
    chooser.add({.kind = NoteKind::Mark, .event = EventNumber{kRequests}, .text = "late"}, {});
    ZoomSummary summary;
    chooser.finish(summary);
    EXPECT_EQ(summary.landmarks.size() + summary.marksLeftOut, kRequests + 1);
    EXPECT_EQ(summary.marks.at(summary.landmarks.back().value), "late");
    for (size_t i = 1; i < summary.landmarks.size(); ++i)
        ASSERT_LE(summary.landmarks[i].at.event - summary.landmarks[i - 1].at.event, 8U);
    EXPECT_LE(summary.landmarks.size(), LandmarkChooser::kMaxMoments + 2);
}

TEST_F(Map, AnEmptyStreamHasAnEmptyMap) {
    write({});
    const RasterRequest request{open().whole(Across::Events), 4, 4};
    for (const Source source : {Source::Levels, Source::Pages, Source::Blocks}) {
        for (const Cell& cell : render(*map_, request, source, kQuiet).cells) EXPECT_EQ(cell, Cell{});
    }
}

TEST_F(Map, ABlockOfAnySizeCostsTheSame) {
    write({{.size = Bytes{uint64_t{1} << 60}, .returned = Address{4096}},
           {.size = Bytes{UINT64_MAX}, .returned = Address{UINT64_MAX - 100}}});
    open();
    const Raster raster = render(*map_, {map_->whole(Across::Events), 2, 8}, Source::Levels, kQuiet);
    EXPECT_EQ(raster.at(0, 3).live, 255);
}

}  // namespace
}  // namespace heapscape::map
