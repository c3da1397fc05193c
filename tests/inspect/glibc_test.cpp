// The blocks that the walker finds are those that the program lists, or that a recording has.
#include <gmock/gmock.h>

#include <csignal>

#include "recorder/inspect/inspection.h"
#include "tests/inspect/listed_heap.h"
#include "tests/support/patching.h"

namespace heapscape::testing {
namespace {

using namespace recorder;

std::vector<AddressRange> without(const std::vector<AddressRange>& all,
                                  const std::vector<AddressRange>& some) {
    std::vector<AddressRange> rest;
    std::ranges::set_difference(
        all, some, std::back_inserter(rest), {}, [](AddressRange it) { return std::pair(it.begin, it.end); },
        [](AddressRange it) { return std::pair(it.begin, it.end); });
    return rest;
}

// `unlisted` is how many blocks the C library, or a busy thread, may hold besides.
FoundHeap expectListedBlocks(const ListedHeap& listed, size_t unlisted,
                             ImageMethod method = ImageMethod::Best) {
    Inspection inspection =
        inspectProcess(ProcessFolder(listed.pid()), {.image = {method, milliseconds(30'000)}});
    EXPECT_EQ(inspection.survey.whyNone, "");
    FoundHeap heap = std::move(inspection.survey.heaps.at(0));
    std::vector<AddressRange> found;
    for (const FoundBlock& block : heap.blocks) found.push_back(block.range());
    EXPECT_EQ(without(listed.blocks(), found).size(), 0U);
    EXPECT_LE(without(found, listed.blocks()).size(), unlisted);
    EXPECT_THAT(heap.warnings, ::testing::IsEmpty());
    return heap;
}

// Each thread that was started has a table of its thread-local variables.
constexpr size_t kLibrarysOwn = 3;

TEST(GlibcWalker, FindsEveryBlockByCloneAndByCopy) {
    const ListedHeap listed;
    const FoundHeap copied = expectListedBlocks(listed, kLibrarysOwn, ImageMethod::Copy);
    EXPECT_GT(copied.cachedBlocks, 100U);
    EXPECT_EQ("glibc " + copied.version + "\n", run({"getconf", "GNU_LIBC_VERSION"}).out);
    if (machine::kWhyNoPatching == nullptr)
        EXPECT_EQ(expectListedBlocks(listed, kLibrarysOwn, ImageMethod::Clone).blocks, copied.blocks);
}

TEST(GlibcWalker, FindsThemInAStrippedStaticProgram) {
    // Such a program also allocates as it starts, five blocks or on older versions seven.
    expectListedBlocks(ListedHeap({.program = "listed_heap_static"}), kLibrarysOwn + 7);
}

TEST(GlibcWalker, FollowsAnArenaThroughSeveralHeaps) {
    const FoundHeap heap = expectListedBlocks(
        ListedHeap({.environment = {"MALLOC_ARENA_MAX=8", "MALLOC_MMAP_MAX_=0"}, .blocks = 800'000}),
        kLibrarysOwn);
    EXPECT_GT(std::ranges::count(heap.regions, false, &FoundRegion::holdsTop), 0);
    EXPECT_EQ(heap.options.at("arena_max"), "8");
}

TEST(GlibcWalker, FindsAMainHeapThatIsInPieces) {
    for (const std::string obstacle : {"moved", "blocked"}) {
        SCOPED_TRACE(obstacle);
        const ListedHeap listed(
            {.environment = {"LD_PRELOAD=" + buildPath("tests/inspected/break_library.so"),
                             "BREAK=" + obstacle}});
        EXPECT_GT(std::ranges::count(expectListedBlocks(listed, kLibrarysOwn).regions, ArenaId{0},
                                     &FoundRegion::arena),
                  1);
    }
}

TEST(GlibcWalker, FindsThemWhateverTheTunables) {
    for (const std::string tunable : {"hugetlb=1", "hugetlb=2", "tcache_count=0", "tcache_count=1000",
                                      "mmap_threshold=4096", "mmap_max=0"}) {
        SCOPED_TRACE(tunable);
        expectListedBlocks(ListedHeap({.environment = {"GLIBC_TUNABLES=glibc.malloc." + tunable}}),
                           kLibrarysOwn);
    }
}

TEST(GlibcWalker, LosesNoBlockOfABusyProgram) {
    const ListedHeap listed({.blocks = 4000, .moreArguments = {"busy"}});
    for (int round = 0; round < 20; ++round) expectListedBlocks(listed, kLibrarysOwn + 2 * (64 + 16));
}

TEST(GlibcWalker, FindsThemOnOtherVersions) {
    const std::string folder = buildPath("tools/glibcs");
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "`./dev test-glibcs` fetches the other versions";
    for (const auto& version : std::filesystem::directory_iterator(folder)) {
        for (const char* program : {"listed_heap", "listed_heap_static"}) {
            SCOPED_TRACE(version.path() / program);
            const ListedHeap listed({.program = version.path() / program, .blocks = 200'000});
            const FoundHeap heap = expectListedBlocks(listed, kLibrarysOwn + 7);
            if (!heap.version.empty()) std::cout << "walked glibc " << heap.version << "\n";
        }
    }
}

TEST(GlibcWalker, FindsWhatARecordingOfAQuietServiceHas) {
    const Scratch scratch;
    const std::string service =
        "import os, sqlite3, threading, time\n"
        "def load():\n"
        "    db = sqlite3.connect(':memory:')\n"
        "    db.execute('create table t(a)')\n"
        "    db.executemany('insert into t values(?)', [('x' * (i % 3000),) for i in range(9000)])\n"
        "    db.execute('delete from t where rowid % 3'); db.commit(); loaded.release(); time.sleep(999)\n"
        "loaded = threading.Semaphore(0)\n"
        "for _ in range(3): threading.Thread(target=load).start(); loaded.acquire()\n"
        "print(os.getpid(), flush=True); time.sleep(999)\n";
    Process recording(
        {buildPath("bin/heapscape"), "record", "-o", scratch / "t", "--", "/usr/bin/python3", "-c", service});
    ASSERT_TRUE(eventually([&] { return recording.outputSoFar().ends_with('\n'); }));
    const ProcessFolder process(std::stoi(recording.outputSoFar()));
    const auto isAsleep = [&](int64_t thread) {
        return process.threadText(thread, "wchan").find("nanosleep") != std::string::npos;
    };
    eventually([&] { return std::ranges::all_of(process.threads(), isAsleep); }, 5);
    const Inspection inspection = inspectProcess(process, {.image = {.maxPause = milliseconds(30'000)}});
    kill(static_cast<pid_t>(process.pid()), SIGKILL);
    recording.wait();

    std::string found = "\"address\",\"usable\"\n";
    for (const FoundBlock& block : inspection.survey.heaps.at(0).blocks)
        found += std::to_string(raw(block.address)) + "," + std::to_string(raw(block.usable())) + "\n";
    Outcome recorded = heapscape(
        {"sql", scratch / "t", "--csv", "select address, usable from blocks where died is null order by 1"});
    std::erase(recorded.out, '\r');
    EXPECT_GT(inspection.survey.heaps[0].blocks.size(), 5000U);
    EXPECT_TRUE(recorded.out == found) << recorded.err << std::ranges::count(recorded.out, '\n')
                                       << " recorded, " << std::ranges::count(found, '\n') << " found";
}

}  // namespace
}  // namespace heapscape::testing
