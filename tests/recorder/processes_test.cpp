// Process trees, the loader, threads and signals.

#include <sys/stat.h>

#include <csignal>
#include <set>

#include "formats/properties.h"
#include "tests/recorder/recorded.h"
#include "tests/support/system_mimalloc.h"

namespace heapscape::testing {
namespace {

namespace fs = std::filesystem;

const std::string kPluginA = program("plugins/libplugin_a.so");
const std::string kPluginB = program("plugins/libplugin_b.so");

HEAPSCAPE_ON_BOTH(LifeCycle);

TEST_P(LifeCycle, ForkUnderChurn) {
    const LoadedTrace& trace = record({program("fork_under_churn")});
    EXPECT_EQ(outcome.status, 0);
    ASSERT_EQ(trace.streams.size(), 501);
    EXPECT_EQ(trace.first().made(5005).size(), 0);
    for (size_t i = 1; i < trace.streams.size(); ++i) {
        const LoadedStream& child = trace.streams[i];
        EXPECT_EQ(child.events.size(), 3);
        EXPECT_EQ(child.info.beginning, Beginning::Forked);
        EXPECT_EQ(child.info.ending, Ending::Exited);
    }
}

TEST_P(LifeCycle, ForkWithoutHandlers) {
    const LoadedTrace& trace = recordUnchanged({program("raw_fork")});
    ASSERT_EQ(trace.streams.size(), 3);
    EXPECT_EQ(trace.first().made(5005).size(), 0);
    EXPECT_EQ(trace.streams[1].info.beginning, Beginning::Forked);
    EXPECT_EQ(trace.streams[2].info.beginning, Beginning::Forked);
}

TEST_P(LifeCycle, VforkSpawn) {
    const LoadedTrace& trace = recordUnchanged({program("vfork_spawn")});
    EXPECT_EQ(trace.made(5005), 4);
    EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
    EXPECT_EQ(trace.first().made(5003).size(), 1);
    EXPECT_EQ(trace.first().info.ending, Ending::Exited);
}

TEST_P(LifeCycle, ExecChain) {
    const LoadedTrace& trace = recordUnchanged({"sh", "-c", "exec \"$0\"", program("exec_chain")});
    ASSERT_EQ(trace.streams.size(), 3);
    const LoadedStream& middle = trace.streams[1];
    const LoadedStream& last = trace.streams[2];
    EXPECT_EQ(middle.released(5003) + middle.released(5005), 2);
    EXPECT_EQ(middle.info.ending, Ending::Execed);
    EXPECT_EQ(last.info.pid, trace.first().info.pid);
    EXPECT_EQ(last.info.parent, middle.id());
    EXPECT_TRUE(contains(trace.functionsOf(last.made(5007).at(0)), "touch;main;"));
    EXPECT_EQ(property::number(last.info.properties, property::kExitStatus), 4);
    EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
}

// The collector may finish with a later image before an earlier one.
TEST_P(LifeCycle, EachOfManyExecsFollowsTheOneBefore) {
    constexpr size_t kImages = 60;
    const LoadedTrace& trace = record(Words(kImages - 1, "env") + Words{"true"});
    ASSERT_EQ(trace.streams.size(), kImages);
    for (size_t i = 1; i < kImages; ++i) EXPECT_EQ(trace.streams[i].info.parent, trace.streams[i - 1].id());
}

TEST_P(LifeCycle, DaemonClosesFds) {
    writeFile(scratch / "in", "input");
    const LoadedTrace& trace =
        record({program("daemon_closes_fds"), scratch / "in", scratch / "out"}, {"--stacks", "all"});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(readFile(scratch / "out"), "3 4 0\n");
    for (const uint64_t size : {5003, 5005, 5007}) EXPECT_EQ(trace.made(size), 1) << size;
}

TEST_P(LifeCycle, NoFollowLeavesChildrenAlone) {
    const LoadedTrace& trace = record(
        {"sh", "-c", "env | grep -c -i 'heapscape_record\\|LD_PRELOAD'; exec \"$0\"", program("vfork_spawn")},
        {"--no-follow"});
    EXPECT_EQ(outcome.out, "0\n");
    EXPECT_EQ(trace.made(5003), 1);
    EXPECT_EQ(trace.made(5005), 0);
    EXPECT_EQ(trace.streams.size(), 2);
}

TEST_P(LifeCycle, ChildrenOfASandboxAreCountedAndLeftAlone) {
    EXPECT_EQ(recordUnchanged({program("sandboxed")}).made(5003), 1);
    EXPECT_TRUE(contains(outcome.err, "1 forked children were not recorded")) << outcome.err;
}

TEST_P(LifeCycle, BeforeMain) {
    const LoadedTrace& trace = recordUnchanged({program("before_main")});
    for (const uint64_t size : {5001, 5003, 5005, 5007}) EXPECT_EQ(trace.first().released(size), 1) << size;
}

TEST_P(LifeCycle, UnreachableTarget) {
    const auto expectRefusal = [&](const std::string& file, const std::string& cause) {
        const Outcome refusal = run(recordCommand({file}));
        EXPECT_EQ(refusal.status, 1);
        EXPECT_TRUE(contains(refusal.err, cause)) << refusal.err;
        EXPECT_FALSE(fs::exists(path));
    };
    expectRefusal(program("static_stripped"), "statically linked");
    expectRefusal(buildPath("tests/rings_under_tsan"), "sanitizer");
    fs::copy(program("simple"), scratch / "setuid");
    if (chown((scratch / "setuid").c_str(), 65534, 65534) == 0) {
        chmod((scratch / "setuid").c_str(), 04755);
        expectRefusal(scratch / "setuid", "setuid");
    }
    recordUnchanged({program("own_malloc")});
    EXPECT_TRUE(contains(outcome.err, "its own malloc linked in")) << outcome.err;
    recordUnchanged({"sh", "-c", "\"$0\"; \"$0\"; true", program("static")});
    EXPECT_TRUE(contains(outcome.err, "2 of the programs")) << outcome.err;
    record({program("exec_chain")}, {}, {.environment = {"NEXT=" + program("static")}});
    EXPECT_TRUE(contains(outcome.err, "cannot reach")) << outcome.err;
}

HEAPSCAPE_ON_BOTH(Loader);

TEST_P(Loader, ExistingPreload) {
    const LoadedTrace& trace =
        record({program("simple")}, {}, {.environment = {"LD_PRELOAD=" + systemMimalloc() + " " + kPluginA}});
    EXPECT_TRUE(contains(outcome.out, "unrelated 1"));
    EXPECT_EQ(trace.first().info.allocator, GetParam() == "glibc" ? "mimalloc" : GetParam());
    EXPECT_EQ(trace.first().released(5003), 1);
}

TEST_P(Loader, DlopenRunpath) {
    const LoadedTrace& trace = recordUnchanged({program("dlopen_runpath")});
    EXPECT_TRUE(contains(trace.functionsOf(trace.first().made(5003).at(0)),
                         "made_by_a;plugin_entry;use_plugin;main;"));
}

TEST_P(Loader, DlcloseSameAddress) {
    const LoadedTrace& trace = recordUnchanged({program("dlclose_same_address"), kPluginA, kPluginB});
    EXPECT_EQ(trace.made(5003) + trace.made(5005), 60);
    for (const Event& event : trace.first().made(5003))
        EXPECT_TRUE(trace.functionsOf(event).starts_with("made_by_a;plugin_entry;main;"));
    for (const Event& event : trace.first().made(5005))
        EXPECT_TRUE(trace.functionsOf(event).starts_with("made_by_b;plugin_entry;main;"));
}

TEST_P(Loader, DynamicTls) {
    Words command{program("dynamic_tls")};
    for (int i = 0; i < 100; ++i) fs::copy(kPluginA, command.emplace_back(scratch / std::to_string(i)));
    const LoadedTrace& trace = recordUnchanged(command);
    EXPECT_EQ(trace.made(5003), 300);
    for (const Event& event : trace.first().made(5003))
        EXPECT_TRUE(trace.functionsOf(event).starts_with("made_by_a;plugin_entry;work;"));
}

TEST_P(Loader, PhdrLockOrder) {
    EXPECT_EQ(recordUnchanged({program("phdr_lock_order"), kPluginA}).made(5005), 2000);
}

HEAPSCAPE_ON_BOTH(Threads);

TEST_P(Threads, LateDestructors) {
    const LoadedStream& heap = recordUnchanged({program("late_destructors")}).first();
    for (const uint64_t size : {5011, 5013, 5017}) EXPECT_EQ(heap.released(size), 1) << size;
    EXPECT_EQ(heap.released(5015), 4);
    for (const Note& exit : heap.notesOf(NoteKind::ThreadExit)) {
        for (size_t i = raw(exit.event); i < heap.events.size(); ++i)
            ASSERT_NE(heap.events[i].thread, exit.thread);
    }
}

TEST_P(Threads, TinyStacks) {
    EXPECT_EQ(recordUnchanged({program("tiny_stacks")}).made(5003), 10);
}

TEST_P(Threads, Sigwait) {
    EXPECT_EQ(recordUnchanged({program("sigwait")}).made(5003), 300);
}

TEST_P(Threads, MainPthreadExit) {
    const LoadedTrace& trace = recordUnchanged({program("main_pthread_exit"), kPluginA});
    EXPECT_TRUE(contains(trace.functionsOf(trace.first().made(5003).at(0)), "made_by_a"));
    EXPECT_EQ(trace.first().info.ending, Ending::Exited);
}

TEST_P(Threads, ErrnoEintr) {
    Process process(recordCommand({program("errno_eintr"), go}, {"--max-wait", "1m"}));
    waitUntilReady(process);
    fillRings(process, 1);
    kill(process.pid(), SIGCONT);
    EXPECT_EQ(process.wait().status, 0);
    EXPECT_EQ(load().first().released(100), 200000);
}

TEST_P(Threads, ThreadChurn) {
    // The full size, 100,000 and 2,000, is `./dev bench memory`.
    const LoadedTrace& trace = record({program("thread_churn"), "3000", "200"});
    std::set<ThreadId> threads;
    for (const Event& event : trace.first().made(5003)) threads.insert(event.thread);
    EXPECT_EQ(threads.size(), 3200);
    EXPECT_EQ(trace.reader.threads(trace.first().id()).size(), 3201);
}

// With the usual --max-wait. `./dev bench burst` has the time that it takes.
TEST_P(Threads, ThousandsThatBeginTogetherLoseNothing) {
    outcome = run(recordCommand({program("thread_burst"), "2000", "1"}));
    const LoadedStream& heap = load().first();
    EXPECT_EQ(heap.info.lostEvents, 0);
    std::set<ThreadId> threads;
    for (const Event& event : heap.made(77)) threads.insert(event.thread);
    EXPECT_EQ(threads.size(), 2000);
    EXPECT_EQ(heap.released(77), 2000);
}

// The backlog, which each thread must wait for, is all that the rings take while the collector stands still.
TEST_P(Threads, ACrowdKeepsItsBacklogSmallAndLosesNothing) {
    constexpr uint64_t kThreads = 200;
    Process process(recordCommand({program("thread_burst"), "200", "10000", go}, {"--max-wait", "10m"}));
    waitUntilReady(process);
    const std::string status = "/proc/" + std::to_string(TraceReader(path).streams().at(0).pid) + "/status";
    fillRings(process, kThreads);
    const std::string figures = readFile(status);
    const uint64_t sharedKiB = std::stoul(figures.substr(figures.find("RssShmem:") + 9));
    EXPECT_LT(sharedKiB, kThreads * 512 * 3 / 4);
    kill(process.pid(), SIGCONT);
    EXPECT_EQ(process.wait().status, 0);
    const StreamInfo heap = TraceReader(path).streams().at(0);
    EXPECT_FALSE(heap.hasGaps);
    EXPECT_GE(heap.events(), kThreads * 20000);
}

TEST_P(Threads, WaitingForTheCollectorIsTold) {
    constexpr const char* kWarning = "waited for the recorder";
    Process process(recordCommand({program("thread_burst"), "2", "300000", go}, {"--max-wait", "10m"}));
    waitUntilReady(process);
    fillRings(process, 2);
    usleep(200'000);
    kill(process.pid(), SIGCONT);
    EXPECT_TRUE(contains(process.wait().err, kWarning));
    EXPECT_GE(std::stoull(TraceReader(path).streams().at(0).properties.at("waited_ns")), 400'000'000U);
    EXPECT_TRUE(contains(heapscape({"report", path, "--json"}).out, kWarning));
    EXPECT_FALSE(
        contains(run(recordCommand({program("thread_burst"), "2", "10"}, {"--force"})).err, kWarning));
}

using Signals = Recorded;
HEAPSCAPE_ON(Signals, "glibc");

TEST_P(Signals, AHandlerMayInterruptCodeWithoutAnUnwindTable) {
    const LoadedTrace& trace = recordUnchanged({program("signal_in_bare_code")}, {"--stacks", "all"});
    EXPECT_TRUE(contains(trace.functionsOf(trace.first().made(5003).at(0)), "touch;handle;"));
}

// hsmalloc is not re-entrant, so this one runs on the shim alone.
TEST_P(Signals, SignalReentry) {
    const LoadedTrace& trace =
        record({program("signal_reentry")}, {"--stacks", "all", "--allocator", program("libreentrant.so")});
    EXPECT_EQ(trace.first().released(11), 200000);
    EXPECT_EQ(trace.made(13) + trace.first().info.lostEvents, std::stoul(outcome.out));
    trace.expectConsistent(trace.first());
}

}  // namespace
}  // namespace heapscape::testing
