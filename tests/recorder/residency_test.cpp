#include <sys/mman.h>

#include "recorder/system/process_memory.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using recorder::ProcessMemory;

constexpr auto kFresh = ProcessMemory::Detail::Fresh;
const Bytes kPage{static_cast<uint64_t>(sysconf(_SC_PAGESIZE))};

void expectKnownPages(const PageSample& sample, const std::string& output) {
    const Address first{std::stoul(output)};
    const AddressRange inner{first + kPage, first + Bytes{2047 * raw(kPage)}};
    size_t runs = 0;
    Bytes total;
    for (const AddressRange& range : sample.resident) {
        total += range.size();
        if (!range.overlaps(inner)) continue;
        ++runs;
        EXPECT_TRUE(range.size() == kPage && raw(range.begin - first) / raw(kPage) % 2 == 0);
    }
    EXPECT_EQ(runs, 1023);
    EXPECT_NEAR(raw(total), raw(sample.info.anonymous), 16 * raw(kPage));
    // The kernel marks lazily freed pages in batches.
    EXPECT_NEAR(raw(sample.info.lazilyFreed.value()), 512 * raw(kPage), 64 * raw(kPage));
}

TEST(ProcessMemory, BothWalksFindTheKnownPagesAndThenTheExit) {
    const Scratch scratch;
    Process process({program("known_pages"), scratch / "go"});
    ASSERT_TRUE(eventually([&] { return contains(process.outputSoFar(), "ready"); }));
    ProcessMemory scanning(process.pid());
    ProcessMemory reading(process.pid(), ProcessMemory::Method::ReadPagemap);
    expectKnownPages(scanning.walk(kFresh).value().sample, process.outputSoFar());
    expectKnownPages(reading.walk(kFresh).value().sample, process.outputSoFar());
    EXPECT_NEAR(raw(scanning.anonymous().value()), raw(scanning.walk(kFresh)->sample.info.anonymous),
                128 * raw(kPage));
    writeFile(scratch / "go", "");
    process.wait();
    EXPECT_FALSE(scanning.anonymous() || scanning.walk(kFresh));
}

TEST(ProcessMemory, AGuardPageIsNotSwapped) {
    constexpr int kInstallGuard = 102;
    void* page = mmap(nullptr, raw(kPage), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t entry = 0;
    if (madvise(page, raw(kPage), kInstallGuard) == 0)
        pread(recorder::Descriptor::reading("/proc/self/pagemap").get(), &entry, sizeof entry,
              reinterpret_cast<off_t>(page) / raw(kPage) * sizeof entry);
    if ((entry >> 58 & 1) == 0) GTEST_SKIP() << "the kernel shows no guard pages";
    for (const auto method : {ProcessMemory::Method::ScanIfPossible, ProcessMemory::Method::ReadPagemap}) {
        const PageSample sample = ProcessMemory(getpid(), method).walk(kFresh).value().sample;
        for (const AddressRange range : sample.swapped)
            EXPECT_FALSE(range.contains(Address{reinterpret_cast<uintptr_t>(page)}));
    }
}

HEAPSCAPE_ON_BOTH(Residency);

TEST_P(Residency, IsSampledOnTheEventTimeLine) {
    Process process(recordCommand({program("known_pages"), go}));
    waitUntilReady(process);
    const auto sampledAtRest = [&] {
        const TraceReader reader(path);
        const auto samples = reader.pageSamples(StreamId{1});
        return !samples.empty() && raw(samples.back().anonymous) > 1024 * raw(kPage) &&
               samples.back().event == reader.streams()[0].endEvent;
    };
    EXPECT_TRUE(eventually(sampledAtRest));
    letGo();
    outcome = process.wait();
    const LoadedTrace& trace = load();
    EXPECT_GT(raw(trace.first().notesOf(NoteKind::Resident).back().size), 1024 * raw(kPage));
}

}  // namespace
}  // namespace heapscape::testing
