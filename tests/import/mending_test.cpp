// Logs whose order or content is wrong. readTrace() checks in each that no address is live twice.
#include <fmt/format.h>

#include <random>

#include "tests/import/imported.h"

namespace heapscape::testing {
namespace {

TEST(ImportMending, ReallocLoggedLate) {
    for (const char* other : {"1 2 a", "1 a"}) {
        const std::string self = other == std::string("1 a") ? "1 a" : "1 1 a";
        const Imported imported =
            importBytes(self + " USER  0x5000 = malloc(10)\n" + other + " USER  0x5000 = malloc(12)\n" +
                        self + " USER  0x6000 = realloc(0x5000, 100)\n");
        EXPECT_EQ(imported.only().figures, (Figures{3, 1, 122, 112, 2, 112, 0}));
        EXPECT_EQ(imported.summary.warnings.size(), 1U);
        EXPECT_TRUE(imported.warns("logged late, and moved before their address's reuse: 1."));
    }
}

TEST(ImportMending, LostFreeIsNotTakenForALateRealloc) {
    const Imported imported = importBytes(
        "1 1 a USER  0x5000 = malloc(10)\n1 2 a USER  0x5000 = malloc(12)\n"
        "1 2 a USER  0x6000 = realloc(0x5000, 100)\n");
    EXPECT_EQ(imported.only().figures, (Figures{3, 2, 122, 100, 1, 100, 0}));
    EXPECT_TRUE(imported.warns("still live: 1."));
}

TEST(ImportMending, DamagedRecordMarksAGap) {
    const Imported imported =
        importBytes(replaced(sample("logalloc.txt"), "malloc(200000)=0x801010010", "malloc(200"));
    EXPECT_TRUE(imported.only().info.hasGaps);
    EXPECT_TRUE(imported.warns("damaged: 1, first at line 7: \"4242 4242 malloc(200\""));
}

// Four threads share a few addresses. One of them logs its reallocs up to twenty calls late.
TEST(ImportMending, RacingThreadsKeepTheirTrueTotals) {
    std::mt19937 random(1);
    std::vector<uint64_t> spare;
    for (uint64_t i = 1; i <= 40; ++i) spare.push_back(i << 16);
    std::vector<std::pair<uint64_t, uint64_t>> live;
    std::string log, delayed;
    std::pair<uint64_t, uint64_t> delayedBlock;
    uint64_t allocations = 0, frees = 0, liveBytes = 0;
    const auto take = [&](auto& from) {
        std::swap(from[random() % from.size()], from.back());
        const auto taken = from.back();
        from.pop_back();
        return taken;
    };
    for (int step = 1; step <= 20000; ++step) {
        const uint64_t thread = 2 + random() % 3, size = 1 + random() % 999;
        if (live.empty() || (spare.size() > 2 && random() % 2 == 0)) {
            live.emplace_back(take(spare), size);
            log += fmt::format("1 {} a USER  {:#x} = malloc({})\n", thread, live.back().first, size);
            ++allocations, liveBytes += size;
        } else {
            const auto [address, oldSize] = take(live);
            ++frees, liveBytes -= oldSize;
            if (delayed.empty()) {
                delayedBlock = {take(spare), size};
                delayed = fmt::format("1 1 a USER  {:#x} = realloc({:#x}, {})\n", delayedBlock.first, address,
                                      size);
                ++allocations, liveBytes += size;
            } else {
                log += fmt::format("1 {} a USER  free({:#x})\n", thread, address);
            }
            spare.push_back(address);
        }
        if (step % 20 == 0 && !delayed.empty()) {
            log += std::exchange(delayed, {});
            live.push_back(delayedBlock);
        }
    }
    const Imported imported = importBytes(log);
    const Figures figures = imported.only().figures;
    EXPECT_EQ((std::array{figures[0], figures[1], figures[4], figures[5], figures[6]}),
              (std::array<uint64_t, 5>{allocations, frees, live.size(), liveBytes, 0}));
    EXPECT_TRUE(imported.warns("logged late"));
    EXPECT_FALSE(imported.warns("still live"));
}

}  // namespace
}  // namespace heapscape::testing
