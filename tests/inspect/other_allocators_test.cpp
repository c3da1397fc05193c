// The walkers of jemalloc and mimalloc find the blocks that the program lists, and as many others as the
// runtime holds in a run with hardly any.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "recorder/inspect/inspection.h"
#include "tests/inspect/listed_heap.h"
#include "tests/support/conda_allocators.h"
#include "tests/support/system_mimalloc.h"

namespace heapscape::testing {
namespace {

using namespace recorder;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::StartsWith;

FoundHeap mainHeapOf(pid_t pid) {
    Inspection inspection =
        inspectProcess(ProcessFolder(pid), {.image = {ImageMethod::Best, milliseconds(30'000)}});
    EXPECT_EQ(inspection.survey.whyNone, "");
    EXPECT_THAT(inspection.survey.warnings, IsEmpty());
    return std::move(inspection.survey.heaps.at(0));
}

// mimalloc hands out an aligned block from inside a larger one.
size_t countMissing(const FoundHeap& heap, const std::vector<AddressRange>& listed) {
    return static_cast<size_t>(std::ranges::count_if(listed, [&](AddressRange block) {
        const auto found = std::ranges::partition_point(
            heap.blocks, [&](const FoundBlock& it) { return it.range().end < block.end; });
        return found == heap.blocks.end() || found->range().end != block.end ||
               (heap.allocator == "mimalloc" ? found->address > block.begin : found->address != block.begin);
    }));
}

FoundHeap expectExactBlocks(ListedOptions options) {
    const ListedHeap listed(options);
    FoundHeap heap = mainHeapOf(listed.pid());
    EXPECT_THAT(heap.warnings, IsEmpty());
    EXPECT_EQ(countMissing(heap, listed.blocks()), 0U);
    options.blocks = 1;
    const ListedHeap bare(options);
    EXPECT_EQ(heap.blocks.size() - listed.blocks().size(), mainHeapOf(bare.pid()).blocks.size() - 1);
    return heap;
}

ListedOptions preloading(const std::string& library, const std::string& setting = "UNUSED=") {
    return {.environment = {"LD_PRELOAD=" + library, setting}};
}

TEST(JemallocWalker, FindsEveryBlockOfTheSharedLibrary) {
    const FoundHeap heap = expectExactBlocks(preloading("libjemalloc.so.2", "MALLOC_CONF=narenas:3"));
    EXPECT_EQ(heap.allocator, "jemalloc");
    EXPECT_THAT(heap.version, StartsWith("5."));
    EXPECT_THAT(heap.path, ::testing::HasSubstr("libjemalloc.so"));
    EXPECT_GT(heap.cachedBlocks, 1000U);
    for (const ArenaId arena : {ArenaId{0}, ArenaId{1}, ArenaId{2}})
        EXPECT_GT(std::ranges::count(heap.blocks, arena, &FoundBlock::arena), 1000);
}

TEST(JemallocWalker, FindsThemLinkedIntoAStrippedProgram) {
    EXPECT_THAT(expectExactBlocks({.program = "listed_heap_with_jemalloc"}).path,
                ::testing::EndsWith("with_jemalloc"));
}

TEST(JemallocWalker, FindsThemWhateverTheOptions) {
    for (const std::string options :
         {"tcache:false", "retain:false,dirty_decay_ms:0", "hpa:true", "tcache_max:1048576", "tcache_max:256",
          "san_guard_small:3,san_guard_large:2", "dss:primary"}) {
        SCOPED_TRACE(options);
        expectExactBlocks(preloading("libjemalloc.so.2", "MALLOC_CONF=" + options));
    }
}

TEST(JemallocWalker, ReadsTheOptionsInForce) {
    const ListedHeap listed(preloading(
        "libjemalloc.so.2", "MALLOC_CONF=dirty_decay_ms:1234,muzzy_decay_ms:-1,background_thread:true"));
    EXPECT_THAT(mainHeapOf(listed.pid()).options,
                ::testing::ElementsAre(Pair("background_thread", "true"), Pair("dirty_decay_ms", "1234"),
                                       Pair("muzzy_decay_ms", "-1")));
}

TEST(JemallocWalker, AgreesWithJemallocsOwnCountWithAnExplicitCache) {
    Process program({buildPath("tests/inspected/explicit_cache"), "libjemalloc.so.2"},
                    {.environment = {"LD_PRELOAD=libjemalloc.so.2"}});
    ASSERT_TRUE(eventually([&] { return program.outputSoFar().ends_with('\n'); }));
    const FoundHeap heap = mainHeapOf(program.pid());
    EXPECT_EQ(std::ranges::count(heap.blocks, Bytes{3584}, &FoundBlock::usable), 900);
    EXPECT_EQ(fmt::format("{}\n", raw(heap.cachedBytes)), program.outputSoFar());
}

TEST(JemallocWalker, ItsTablesAreNamedInTheReport) {
    const ListedHeap listed(preloading("libjemalloc.so.2", "MALLOC_CONF=metadata_thp:always"));
    const Outcome outcome = heapscape({"inspect", listed.coreByGdb(), "--json"});
    EXPECT_THAT(outcome.out, ::testing::HasSubstr("jemalloc's own tables")) << outcome.err;
}

TEST(MimallocWalker, FindsEveryBlockOfTheSystemsVersion) {
    if (systemMimallocIsFaulty()) GTEST_SKIP() << kFaultOfMimalloc;
    const FoundHeap heap = expectExactBlocks(preloading(systemMimalloc(), "MIMALLOC_LARGE_OS_PAGES=0"));
    EXPECT_EQ(heap.allocator, "mimalloc");
    EXPECT_THAT(heap.version, StartsWith(systemMimalloc().back() + std::string(".")));
    EXPECT_GT(heap.cachedBlocks, 100U);
}

TEST(OtherAllocators, OfCondaForgeAreWalked) {
    if (condaAllocators().empty()) GTEST_SKIP() << whyNoCondaAllocators();
    EXPECT_THAT(expectExactBlocks(preloading(condaAllocator("jemalloc"))).version, StartsWith("5.3.1-"));
    const FoundHeap heap =
        expectExactBlocks(preloading(condaAllocator("mimalloc"), "MIMALLOC_PURGE_DELAY=77"));
    EXPECT_EQ(heap.version, "3.4.1");
    EXPECT_THAT(heap.options, ::testing::Contains(Pair("purge_delay", "77")));
}

// A thread that is stopped in mid-call must not get the heap refused, or cost it more than that call's
// blocks.
TEST(OtherAllocators, AreWalkedWhileBusy) {
    for (const std::string& library : {std::string("libjemalloc.so.2"), systemMimalloc()}) {
        if (library == systemMimalloc() && systemMimallocIsFaulty()) continue;
        const ListedHeap listed(
            {.environment = {"LD_PRELOAD=" + library}, .blocks = 4000, .moreArguments = {"busy"}});
        const std::vector<AddressRange> blocks = listed.blocks();
        for (int round = 0; round < 15; ++round) {
            const FoundHeap heap = mainHeapOf(listed.pid());
            EXPECT_LE(countMissing(heap, blocks), 2U) << library;
            EXPECT_LE(heap.blocks.size(), blocks.size() + 2 * (64 + 200) + 4) << library;
        }
    }
}

}  // namespace
}  // namespace heapscape::testing
