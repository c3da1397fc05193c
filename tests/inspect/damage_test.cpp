// The quick, seeded cousins of the fuzz targets `walker` and `core`.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "recorder/inspect/core_file.h"
#include "recorder/inspect/image_taker.h"
#include "recorder/inspect/jemalloc_walker.h"
#include "recorder/inspect/mimalloc_walker.h"
#include "recorder/inspect/walkers.h"
#include "tests/inspect/damaged_image.h"
#include "tests/inspect/listed_heap.h"
#include "tests/support/conda_allocators.h"
#include "tests/support/system_mimalloc.h"

namespace heapscape::testing {
namespace {

using namespace recorder;

void expectDamageToBeHarmless(const std::string& library, Walker walker) {
    const ListedHeap listed({.environment = {"LD_PRELOAD=" + library}, .blocks = 600});
    const ProcessFolder process(listed.pid());
    const std::unique_ptr<ProcessImage> sound =
        ImageTaker(process, {ImageMethod::Copy, milliseconds(30'000)}).take();
    DamagedImage image(*sound, walker);
    std::mt19937_64 random(1);
    for (size_t round = 0; round < 200; ++round) {
        std::vector<WordChange> changes(size_t{1} << round % 8);
        for (WordChange& change : changes) change = std::bit_cast<WordChange>(std::array{random(), random()});
        ASSERT_EQ(image.walkWith(changes), std::nullopt) << "in round " << round;
    }
    EXPECT_GT(image.noticed(), 20U);
}

TEST(Damage, ToGlibcsHeapIsRefusedOrHarmless) {
    expectDamageToBeHarmless("", walkGlibc);
}

TEST(Damage, ToJemallocsHeapIsRefusedOrHarmless) {
    expectDamageToBeHarmless("libjemalloc.so.2", walkJemalloc);
}

TEST(Damage, ToTheSystemsMimallocHeapIsRefusedOrHarmless) {
    expectDamageToBeHarmless(systemMimalloc(), walkMimalloc);
}

TEST(Damage, ToMimalloc3sHeapIsRefusedOrHarmless) {
    if (condaAllocators().empty()) GTEST_SKIP() << whyNoCondaAllocators();
    expectDamageToBeHarmless(condaAllocator("mimalloc"), walkMimalloc);
}

TEST(Damage, ToACoresHeadersIsRefusedOrHarmless) {
    const ListedHeap listed({.blocks = 4});
    // Only the first pages of the modules, so that the file is mostly headers and notes.
    writeFile(fmt::format("/proc/{}/coredump_filter", listed.pid()), "0x10");
    const std::string path = listed.coreByGdb();
    const std::string sound = readFile(path);
    std::mt19937_64 random(1);
    int refused = 0;
    constexpr int kRounds = 500;
    for (int round = 0; round < kRounds; ++round) {
        std::string bytes = sound;
        for (int i = 0; i < 1 << round % 7; ++i)
            bytes[random() % (i == 0 ? 512 : bytes.size())] = static_cast<char>(random());
        writeFile(path, bytes);
        try {
            const std::unique_ptr<ProcessImage> image = openCore(path);
            Address last{};
            for (const ImageMapping& mapping : image->facts().mappings)
                ASSERT_LE(std::exchange(last, mapping.range.end), mapping.range.begin);
            for (const AddressRange run : image->facts().written)
                ASSERT_TRUE(MemoryReader(*image).word(run.begin));
        } catch (const Error& error) {
            EXPECT_THAT(error.what(), ::testing::StartsWith(path + ": "));
            ++refused;
        }
    }
    EXPECT_GT(refused, 20);
    EXPECT_LT(refused, kRounds - 20);
}

}  // namespace
}  // namespace heapscape::testing
