// The parts of a rolling window's history: its points against the report of the same instant, and its
// statistics against made-up runs.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "analysis/history/history_keeper.h"
#include "analysis/history/point_rows.h"
#include "analysis/history/site_trends.h"
#include "analysis/sites/pinning.h"
#include "formats/codec/history_codec.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "tests/analysis/trace_builder.h"

namespace heapscape::analysis {
namespace {

// The parameter is N of --regions.
class HistoryPoints : public ::testing::TestWithParam<uint64_t> {
protected:
    static constexpr uint64_t kFirstSlot = uint64_t{1} << 32;
    static constexpr uint64_t kSlots = 40'000;
    static constexpr uint64_t kSlotSize = 512;

    void writeTrace() {
        const RegionSample regions(GetParam(), 7);
        StreamInfo info{.pid = 1, .stacks = StackMode::Sampled, .beginning = Beginning::Baseline};
        info.properties = {{property::kSamplePeriod, "2000"}, {property::kArenas, "seen"}};
        if (!regions.isWhole()) property::setRegionSample(info.properties, regions);
        builder.begin(info);
        builder.writer().replaceBaseline(StreamId{1}, {});
        std::mt19937_64 random(1);
        std::vector<bool> isLive(kSlots);
        for (int call = 1; call <= 200'000; ++call) {
            const uint64_t slot = random() % kSlots;
            const uint64_t address = kFirstSlot + slot * kSlotSize;
            if (regions.chooses(Address{address})) {
                Event event = builder.from({"malloc", slot % 3 == 0 ? "parse" : "reply", "main"});
                const uint64_t size = 1 + random() % 400;
                event.usable = Bytes{size + 8};
                event.arena = static_cast<ArenaId>(slot * 4 / kSlots);
                event.stackThinning = static_cast<uint8_t>(call / 100'000);
                if (random() % 8 != 0) event.stack = StackId::None;
                isLive[slot] ? builder.release(address) : builder.allocate(address, size, event);
                isLive[slot] = !isLive[slot];
            }
            if (call % 7000 == 0) builder.stream().flush();
            if (call % 20'000 != 0) continue;
            builder.idle(milliseconds(1000));
            builder.sample({rangeAt(kFirstSlot, kSlots * kSlotSize)}, mebibytes(1));
        }
    }

    TraceBuilder builder;
};
INSTANTIATE_TEST_SUITE_P(OneRegionIn, HistoryPoints, ::testing::Values(1, 4));

TEST_P(HistoryPoints, SayWhatAReportOfTheirInstantDoes) {
    writeTrace();
    const Heap heap = builder.closeAndOpen();
    const Sites sites(heap);
    const size_t segments = heap.reader().segments(StreamId{1}).size() - 1;
    const History points =
        planHistory(heap.reader(), heap.stream(), segments, HistoryLimits::within(mebibytes(1))).stored;
    ASSERT_EQ(points.size(), 9);
    for (size_t i = 0; i < points.size(); ++i) {
        const HistoryPoint& point = points[i];
        const SplitPoint& sample = heap.timeline().splits.at(i);
        EXPECT_EQ(point.event, sample.at.event);
        EXPECT_EQ(point.live, sample.live);
        EXPECT_TRUE(point.split == splitRow(sample.split)) << i;
        EXPECT_TRUE(unpackHistoryPoint(packHistoryPoint(point), point.time) == point);

        const auto census = heap.census(sample.at, kQuiet);
        ASSERT_EQ(point.groups.size(), 4);
        for (const HistoryPoint::Group& group : point.groups) {
            const GroupRow& row = *std::ranges::find(census->groups, GroupId{group.id}, &GroupRow::id);
            EXPECT_EQ(group.live, row.totals.live);
            EXPECT_NEAR(real(group.resident), real(row.resident.value()), 4096);
        }
        const std::vector<SiteCost> expected = liveSites(sites, *census);
        const std::vector<SiteCost> remembered = sitesAt(sites, point);
        ASSERT_EQ(remembered.size(), expected.size());
        double sum = 0;
        for (size_t rank = 0; rank < expected.size(); ++rank) {
            EXPECT_EQ(remembered[rank].site, expected[rank].site);
            EXPECT_NEAR(remembered[rank].cost.bytes, expected[rank].cost.bytes, 2);
            EXPECT_GE(remembered[rank].margin, 0.9 * expected[rank].margin);
            sum += remembered[rank].cost.bytes;
        }
        EXPECT_NEAR(sum, real(point.live), 4);
    }
    EXPECT_THROW(unpackHistoryPoint(packHistoryPoint(points[0]), points[1].time), Damage);
}

TEST(HistoryRows, KeepTheSumAndTheShareOfASiteWithManyStacks) {
    std::vector<OriginCost> origins{{{FrameId{1}, StackId{2}}, {5e6, 10}}};
    for (uint32_t stack = 3; stack < 10'003; ++stack)
        origins.push_back({{FrameId{1}, StackId{stack}}, {1000, 1}});
    for (uint32_t caller = 2; caller < 1002; ++caller) origins.push_back({{FrameId{caller}}, {100, 1}});
    const std::vector<HistoryPoint::Source> rows = sourceRows(origins, 256);
    EXPECT_LE(rows.size(), 256);
    const auto sumOf = [&](auto counts) {
        double sum = 0;
        for (const HistoryPoint::Source& row : rows) sum += counts(row) ? real(row.bytes) : 0;
        return sum;
    };
    EXPECT_EQ(sumOf([](auto) { return true; }), 15.1e6);
    EXPECT_EQ(sumOf([](auto row) { return row.stack == StackId{2}; }), 5e6);
    EXPECT_EQ(sumOf([](auto row) { return row.caller == FrameId::None; }), 0.1e6);
    EXPECT_NEAR(sumOf([](auto row) { return raw(row.stack) % 2 == 1; }), 5e6, 1e6);
}

// A run of `days`, read at 150 uneven times. `mebibytesAt` gets the day.
std::vector<AmountAt> madeUpRun(std::mt19937_64& random, double days,
                                const std::function<double(double)>& mebibytesAt) {
    std::vector<AmountAt> amounts;
    for (int i = 0; i < 150; ++i) {
        const double day = days * (i + std::uniform_real_distribution(0.0, 0.8)(random)) / 150;
        amounts.push_back(
            {Nanoseconds{static_cast<uint64_t>(day * 86'400e9)}, wholeBytes(mebibytesAt(day) * kMebibyte)});
    }
    return amounts;
}

class SlowRises : public ::testing::Test {
protected:
    static constexpr int kRuns = 100;

    int timesFound(double days, const std::function<double(double)>& mebibytesAt) {
        int found = 0;
        for (int run = 0; run < kRuns; ++run)
            found += slowRiseOf(madeUpRun(random, days, mebibytesAt), mebibytes(1)) ? 1 : 0;
        return found;
    }
    double swing(double height) { return std::uniform_real_distribution(0.0, height)(random); }
    double noise(double deviation) { return std::normal_distribution(0.0, deviation)(random); }

    std::mt19937_64 random{1};
};

TEST_F(SlowRises, AreNotSeenInASteadyService) {
    EXPECT_EQ(timesFound(7, [&](double) { return 100 + swing(400); }), 0);
    EXPECT_EQ(timesFound(7, [&](double) { return 100 + noise(15); }), 0);
    EXPECT_EQ(timesFound(7, [&](double day) { return 100 * std::min(day, 5.0) + noise(1); }), 0)
        << "a full cache";
    EXPECT_EQ(timesFound(7, [&](double day) { return 500 - 400 * std::exp(-day / 2) + noise(1); }), 0)
        << "nearly full";
    EXPECT_EQ(timesFound(7, [&](double day) { return day < 5 ? 100 : 200 + noise(1); }), 0) << "one jump";
    for (double days = 2; days < 12; days += 0.37) {
        EXPECT_EQ(
            timesFound(days, [&](double day) { return 200 + 100 * std::sin(day * 2 * M_PI) + noise(2); }), 0)
            << days;
    }
}

TEST_F(SlowRises, AreRarelySeenInAWanderingCache) {
    double level = 0;
    EXPECT_LE(timesFound(7, [&](double) { return 500 + (level = 0.95 * level + noise(3)); }), 2);
}

TEST_F(SlowRises, AreFoundUnderSwingsAndWhenTheyBeginLate) {
    EXPECT_GE(timesFound(7, [&](double day) { return 100 + 15 * day + swing(50); }), 90);
    EXPECT_GE(timesFound(14, [&](double day) { return 200 + 20 * day + 100 * std::sin(day * 2 * M_PI); }),
              90);
    EXPECT_GE(timesFound(7, [&](double day) { return 100 + 30 * std::max(day - 5, 0.0) + noise(1); }), 95);
    EXPECT_GE(timesFound(7, [&](double day) { return 4000 + 2 * day + noise(0.1); }), 95)
        << "beside a large heap";
}

TEST_F(SlowRises, AreJudgedAcrossAStretchWithoutReadings) {
    const auto timesFoundAcrossGap = [&](const std::function<double(double)>& mebibytesAt) {
        int found = 0;
        for (int run = 0; run < kRuns; ++run) {
            std::vector<AmountAt> amounts = madeUpRun(random, 7, mebibytesAt);
            const auto gap = amounts.begin() + 23 + 25 * (run % 4);
            amounts.erase(gap, gap + 29);
            found += slowRiseOf(amounts, mebibytes(1)) ? 1 : 0;
        }
        return found;
    };
    EXPECT_GE(timesFoundAcrossGap([&](double day) { return 100 + 15 * day + swing(10); }), 90);
    EXPECT_EQ(timesFoundAcrossGap([&](double) { return 100 + swing(400); }), 0);
    EXPECT_EQ(timesFoundAcrossGap([&](double) { return 100 + noise(15); }), 0);
    EXPECT_EQ(timesFoundAcrossGap([&](double day) { return 100 * std::min(day, 5.0) + noise(1); }), 0);
    EXPECT_EQ(timesFoundAcrossGap([&](double day) { return 500 - 400 * std::exp(-day / 2) + noise(1); }), 0);
    EXPECT_EQ(
        timesFoundAcrossGap([&](double day) { return 200 + 100 * std::sin(day * 2 * M_PI) + noise(2); }), 0);
}

TEST_F(SlowRises, AreNotCarriedAcrossAWindowThatIsLongerThanTheHistory) {
    const auto rateAfterTenDays = [&](double mebibytesThen) {
        std::vector<AmountAt> amounts =
            madeUpRun(random, 1, [&](double day) { return 100 + 240 * day + noise(1); });
        amounts.push_back({milliseconds(864'000'000), wholeBytes(mebibytesThen * kMebibyte)});
        return rateUntilLast(amounts);
    };
    const Rate ofFullCache = rateAfterTenDays(340);
    EXPECT_NEAR(ofFullCache.bytesPerHour, kMebibyte, ofFullCache.margin);
    const Rate ofLeak = rateAfterTenDays(2500);
    EXPECT_NEAR(ofLeak.bytesPerHour, 10 * kMebibyte, ofLeak.margin);
    EXPECT_LT(ofLeak.margin, 0.1 * kMebibyte);
}

TEST_F(SlowRises, HaveRatesWithinTheirMargins) {
    int within = 0;
    for (int run = 0; run < kRuns; ++run) {
        const Rate rate =
            rateOf(madeUpRun(random, 7, [&](double day) { return 100 + 24 * day + noise(10); }));
        within += std::abs(rate.bytesPerHour - kMebibyte) <= rate.margin ? 1 : 0;
        EXPECT_LT(rate.margin, 0.08 * kMebibyte);
    }
    EXPECT_GE(within, 90);
}

TEST(Swings, AreCountedThoughNoReadingCaughtTheirTops) {
    std::vector<AmountAt> sawtooth;
    std::vector<AmountAt> spikes;
    for (uint64_t step = 0; step < 60; ++step) {
        sawtooth.push_back({milliseconds(1000 * step), Bytes{100 + step % 10 * 10}});
        spikes.push_back({milliseconds(1000 * step), Bytes{step % 10 == 9 ? 190U : 100U}});
    }
    EXPECT_EQ(swingsBetween(sawtooth, Bytes{150}, Bytes{198}), 4);
    EXPECT_EQ(swingsBetween(sawtooth, Bytes{150}, Bytes{210}), 0);
    EXPECT_EQ(swingsBetween(spikes, Bytes{150}, Bytes{198}), 0);
    EXPECT_TRUE(canShowSlowRise(sawtooth));
    EXPECT_FALSE(canShowSlowRise(std::span(sawtooth).first(20)));
    sawtooth.erase(sawtooth.begin() + 10, sawtooth.begin() + 30);
    EXPECT_FALSE(canShowSlowRise(sawtooth));
}

}  // namespace
}  // namespace heapscape::analysis
