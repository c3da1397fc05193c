// Kills, full disks, full rings, and recordings that cover only part of a run.

#include <sys/resource.h>

#include <csignal>
#include <random>

#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

namespace fs = std::filesystem;

// Returns the most calls that any worker of `counting` has in the stream.
uint64_t expectTruePrefixes(const LoadedStream& stream) {
    std::map<ThreadId, uint64_t> calls;
    uint64_t most = 0;
    for (const Event& event : stream.events) {
        if (event.op != Op::Realloc) continue;
        const uint64_t n = calls[event.thread]++;
        most = std::max(most, n + 1);
        if (raw(event.size) != 1 + n % 9973) {
            ADD_FAILURE() << "call " << n << " of thread " << raw(event.thread) << " is wrong";
            break;
        }
    }
    return most;
}

pid_t programOf(const std::string& path) {
    return static_cast<pid_t>(TraceReader(path).streams().at(0).pid);
}

HEAPSCAPE_ON_BOTH(SuddenEnd);

TEST_P(SuddenEnd, TargetSigkill) {
    const LoadedTrace& trace = record({program("counting"), "3", "30000", "kill"}, {"--stacks", "all"});
    EXPECT_EQ(outcome.signal, SIGKILL);
    EXPECT_EQ(expectTruePrefixes(trace.first()), 30000);
    EXPECT_EQ(trace.first().info.ending, Ending::CutOff);
    EXPECT_TRUE(trace.functionsOf(trace.first().made(9973).at(0)).starts_with("count;"));
}

TEST_P(SuddenEnd, TargetCrash) {
    const LoadedTrace& trace = record({program("counting"), "3", "30000", "crash"});
    EXPECT_EQ(outcome.signal, SIGSEGV);
    EXPECT_EQ(expectTruePrefixes(trace.first()), 30000);
    EXPECT_EQ(trace.first().info.ending, Ending::CutOff);
}

// Half of the hundred kills on each allocator. Slow to load unoptimised, so `check` looks for overlaps.
TEST_P(SuddenEnd, FiftyKillsAtRandomMoments) {
    std::mt19937 random(GetParam().size());
    uint64_t calls = 0;
    for (int round = 0; round < 50 && !HasFailure(); ++round) {
        const Scratch folder;
        path = folder / "t.heapscape";
        go = folder / "go";
        Process process(recordCommand({program("counting"), "3", "40000", "wait", go}, {"--max-wait", "1m"}));
        waitUntilReady(process);
        const pid_t victims[] = {programOf(path), process.pid(), -process.pid()};
        letGo();
        // The collector's commits are a fifth of a second apart; the program's run is much shorter.
        usleep(random() % (round % 3 == 0 ? 10'000 : 250'000));
        kill(victims[round % 3], SIGKILL);
        process.wait();
        calls += expectTruePrefixes(LoadedTrace(path).streams.at(0));
        const Outcome check = heapscape({"check", path});
        EXPECT_FALSE(contains(check.out, "problem")) << check.out;
        EXPECT_EQ(check.status, 0) << check.err;
    }
    EXPECT_GT(calls, 0);
}

TEST_P(SuddenEnd, CollectorKilledWithTheRingsFull) {
    Process process(recordCommand({program("counting"), "3", "300000", "wait", go}, {"--max-wait", "10m"}));
    waitUntilReady(process);
    ASSERT_TRUE(eventually([&] { return LoadedTrace(path).made(50001) == 100; }));
    fillRings(process, 3);
    kill(process.pid(), SIGKILL);
    EXPECT_TRUE(eventually([&] { return contains(process.outputSoFar(), "done"); }));
    process.wait();
    const LoadedTrace& trace = load();
    EXPECT_EQ(trace.made(50001), 100);
    EXPECT_TRUE(trace.reader.isUnfinished() && !trace.reader.isBeingWritten());
    EXPECT_TRUE(contains(heapscape({"report", path, "--json"}).out, "\"complete\": false"));
}

TEST_P(SuddenEnd, CollectorKilledAsTheProgramBegins) {
    const Words command{"sh", "-c", "kill -KILL $PPID; exec \"$0\" 2 100000", program("counting")};
    for (int round = 0; round < 5; ++round) {
        Process process(recordCommand(command, {"--max-wait", "10m"}));
        ASSERT_TRUE(eventually([&] { return contains(process.outputSoFar(), "done"); }));
        EXPECT_EQ(process.wait().signal, SIGKILL);
        const Outcome check = heapscape({"check", path});
        EXPECT_EQ(check.status, 0) << check.out;
        EXPECT_EQ(TraceReader(path).streams().at(0).command, command);
        EXPECT_TRUE(contains(heapscape({"report", path, "--json"}).out, "\"complete\": false"));
    }
}

TEST_P(SuddenEnd, CollectorKilledBeforeItTakesUpAChild) {
    const std::string script = R"("$0" 0 0 wait "$1"; "$0" 2 100000 wait "$2"; echo over)";
    Process process(recordCommand({"sh", "-c", script, program("counting"), go, scratch / "go on"},
                                  {"--max-wait", "10m"}));
    waitUntilReady(process);
    stopCollector(process);
    letGo();
    ASSERT_TRUE(eventually([&] { return contains(process.outputSoFar(), "done\nready"); }));
    kill(process.pid(), SIGKILL);
    writeFile(scratch / "go on", "");
    EXPECT_TRUE(eventually([&] { return contains(process.outputSoFar(), "done\nover"); }));
}

TEST_P(SuddenEnd, StderrReused) {
    Process process(recordCommand({program("stderr_reused"), scratch / "data", go}));
    waitUntilReady(process);
    kill(process.pid(), SIGKILL);
    letGo();
    EXPECT_TRUE(eventually([&] { return !readFile(scratch / "data").empty(); }));
    EXPECT_EQ(readFile(scratch / "data"), "data");
}

TEST_P(SuddenEnd, DiskFull) {
    Process process(recordCommand({program("counting"), "2", "1000000", "wait", go}));
    waitUntilReady(process);
    ASSERT_TRUE(eventually([&] { return LoadedTrace(path).made(50001) == 100; }));
    // To the collector, a limit on file size is a disk that fills up.
    const rlimit little{1'000'000, 1'000'000};
    ASSERT_EQ(prlimit(process.pid(), RLIMIT_FSIZE, &little, nullptr), 0);
    letGo();
    outcome = process.wait();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_TRUE(contains(outcome.out, "done"));
    EXPECT_TRUE(contains(outcome.err, "cannot write it")) << outcome.err;
    const LoadedTrace& trace = load();
    EXPECT_EQ(trace.made(50001), 100);
    EXPECT_TRUE(trace.first().info.cutOff());
}

TEST_P(SuddenEnd, ShmFull) {
    const LoadedStream& heap = record({program("shm_full")}).first();
    EXPECT_EQ(outcome.status, 0) << outcome.out;
    EXPECT_EQ(heap.made(5003).size(), 4);
    EXPECT_EQ(heap.info.lostEvents, 4);
}

TEST_P(SuddenEnd, RingOverflow) {
    const uint64_t whole = record({program("counting"), "1", "100000"}).first().events.size();
    path = scratch / "overflow.heapscape";
    Process process(recordCommand({program("counting"), "1", "100000", "wait", go}, {"--max-wait", "20ms"}));
    waitUntilReady(process);
    stopCollector(process);
    letGo();
    EXPECT_TRUE(eventually([&] { return contains(process.outputSoFar(), "done"); }));
    kill(process.pid(), SIGCONT);
    EXPECT_TRUE(contains(process.wait().err, "events were lost"));
    const LoadedStream& heap = load().first();
    // Whether a call frees anything depends on the thread's id, so two runs differ by a few calls.
    EXPECT_NEAR(heap.events.size() + heap.info.lostEvents, whole, 100);
    EXPECT_GT(heap.info.lostEvents, 0);
    EXPECT_GT(expectTruePrefixes(heap), 0);
    EXPECT_GT(raw(heap.notesOf(NoteKind::Gap).at(0).event), heap.events.size() - 10);
}

HEAPSCAPE_ON_BOTH(PartOfARun);

TEST_P(PartOfARun, ARollingWindowStartsWithTheExactLiveHeap) {
    const LoadedTrace& trace =
        record({program("counting"), "2", "600000"}, {"--keep", "1M", "--stacks", "all"});
    const LoadedStream& heap = trace.first();
    EXPECT_EQ(heap.info.beginning, Beginning::Baseline);
    EXPECT_GT(raw(heap.info.firstEvent), 0);
    size_t early = 0;
    for (const BaselineBlock& block : readBaseline(trace.reader, heap.id())) {
        early +=
            raw(block.allocation.size) == 50001 && trace.functionsOf(block.allocation).starts_with("main;");
    }
    EXPECT_EQ(early, 100);
    EXPECT_LT(fs::file_size(path), 2 << 20);
    EXPECT_EQ(heapscape({"check", path}).status, 0);
}

TEST_P(PartOfARun, ARollingWindowKeepsAChildsInheritance) {
    const std::string script =
        "my @kept = map { 'x' x 60001 } 1..3; if (fork) { wait; exit } "
        "my %h; $h{int rand 1000} = 'y' x (1 + rand 3000), delete $h{int rand 1000} for 1..400000";
    const LoadedTrace& trace = record({"perl", "-e", script}, {"--keep", "512K"});
    const LoadedStream& child = trace.streams.back();
    EXPECT_EQ(child.info.beginning, Beginning::Baseline);
    size_t inherited = 0;
    for (const BaselineBlock& block : readBaseline(trace.reader, child.id()))
        inherited += raw(block.allocation.size) / 100 == 600;
    EXPECT_GE(inherited, 3);
}

TEST_P(PartOfARun, DurationLeavesTheProgramRunning) {
    Process process(recordCommand({program("counting"), "1", "500000", "wait", go}, {"--duration", "1s"}));
    waitUntilReady(process);
    ASSERT_TRUE(eventually([&] { return !TraceReader(path).isUnfinished(); }));
    letGo();
    EXPECT_EQ(process.wait().out, "ready\ndone\n");
    EXPECT_EQ(load().first().info.ending, Ending::Stopped);
    EXPECT_EQ(expectTruePrefixes(load().first()), 0);
}

TEST_P(PartOfARun, PausedThenStartedSnapshottedAndStopped) {
    Process process(recordCommand(
        {"perl", "-e",
         "$| = 1; my $early = 'x' x 70001; print 'ready'; "
         "while (1) { my $s = 'y' x (80001 + $i++ % 2); undef $s; select undef, undef, undef, 0.001 }"},
        {"--paused"}));
    waitUntilReady(process);
    EXPECT_EQ(TraceReader(path).streams().at(0).events(), 0);
    EXPECT_EQ(heapscape({"start", path}).status, 0);
    ASSERT_TRUE(eventually([&] { return TraceReader(path).streams().at(0).events() > 10; }));

    EXPECT_EQ(heapscape({"snapshot", path, "-o", scratch / "copy"}).status, 0);
    const LoadedTrace copy(scratch / "copy");
    EXPECT_GT(copy.first().events.size(), 10);
    EXPECT_TRUE(copy.first().info.cutOff() && !copy.reader.isBeingWritten());
    EXPECT_FALSE(fs::exists(scratch / "copy-wal"));
    EXPECT_NE(heapscape({"stop", scratch / "copy"}).status, 0);

    EXPECT_EQ(heapscape({"stop", path}).status, 0);
    const LoadedStream& heap = load().first();
    EXPECT_EQ(heap.info.beginning, Beginning::MidRun);
    for (const Event& event : heap.events) EXPECT_NE(raw(event.size) / 100, 700);
    kill(process.pid(), SIGTERM);
    EXPECT_EQ(process.wait().signal, SIGTERM);
}

}  // namespace
}  // namespace heapscape::testing
