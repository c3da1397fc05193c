// `heapscape record --attach`, and static programs, which get the same copied-in probe.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>

#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "formats/text.h"
#include "recorder/system/process_folder.h"
#include "tests/recorder/recorded.h"
#include "tests/support/patching.h"

namespace heapscape::testing {
namespace {

namespace fs = std::filesystem;
using recorder::ProcessFolder;

// The oracle for detaching: every byte of every file's code, as the kernel maps it.
size_t changedCodeBytes(pid_t pid) {
    const ProcessFolder process(pid);
    const std::string maps = process.text("maps");
    size_t changed = 0;
    for (const recorder::MapEntry& entry : recorder::parseMemoryMap(maps)) {
        if (!entry.executable || entry.device == recorder::DeviceId::None) continue;
        std::string loaded(raw(entry.range.size()), 0);
        std::string stored = loaded;
        EXPECT_TRUE(recorder::readMemory(process.open("mem"), entry.range.begin,
                                         std::as_writable_bytes(std::span(loaded))));
        EXPECT_GT(pread(process.openMapped(entry).get(), stored.data(), stored.size(),
                        static_cast<off_t>(entry.fileOffset)),
                  0);
        if (loaded == stored) continue;
        for (size_t i = 0; i < loaded.size(); ++i) changed += loaded[i] != stored[i] ? 1 : 0;
    }
    return changed;
}

class Attach : public ::testing::Test {
protected:
    void SetUp() override { SKIP_WITHOUT_PATCHING(); }
    void start(const std::string& name, const Words& arguments = {}, const RunOptions& options = {}) {
        target.emplace(Words{program(name), scratch / "go"} + arguments, options);
        pid = target->pid();
        awaitStep(1);
    }
    void awaitStep(int step) const {
        ASSERT_TRUE(eventually([&] {
            const std::string output = target->outputSoFar();
            return contains(output, "step " + std::to_string(step)) || contains(output, "line ");
        }));
        ASSERT_FALSE(contains(target->outputSoFar(), "line ")) << target->outputSoFar();
    }
    void letGo(int step) const { writeFile(scratch / ("go" + std::to_string(step)), ""); }
    void expectToEndWell(int lastStep) {
        for (int step = 1; step <= lastStep; ++step) letGo(step);
        const Outcome end = target->wait();
        EXPECT_EQ(end.status, 0) << end.out;
    }

    // A loaded machine must not turn into a refusal.
    Words attachWords(const Words& flags) const {
        return Words{"record", "--force", "-o", path, "--max-pause", "1m", "--attach", std::to_string(pid)} +
               flags;
    }
    void attach(const Words& flags = {"--stacks", "all", "--max-wait", "1m"}) {
        fs::remove(path);
        recorder.emplace(Words{buildPath("bin/heapscape")} + attachWords(flags));
        ASSERT_TRUE(eventually([&] {
            if (!TraceReader::looksLikeTrace(path)) return false;
            const TraceReader reader(path);
            return !reader.streams().empty() && reader.streams()[0].properties.contains(property::kPause);
        })) << recorder->wait().err;
    }
    const LoadedTrace& finish() {
        said = recorder->wait();
        EXPECT_EQ(said.status, 0) << said.err;
        return trace.emplace(path);
    }
    const LoadedTrace& detach() {
        kill(recorder->pid(), SIGINT);
        return finish();
    }
    void expectRefusal(const std::string& cause) const {
        const Outcome refusal = heapscape(attachWords({}));
        EXPECT_EQ(refusal.status, 1);
        EXPECT_TRUE(contains(refusal.err, cause)) << refusal.err;
    }
    size_t earlierBlocksOf(uint64_t usable) const {
        return static_cast<size_t>(
            std::ranges::count(readBaseline(trace->reader, trace->first().id()), Bytes{usable},
                               [](const BaselineBlock& block) { return block.allocation.usable; }));
    }
    // Of attach_service.c.
    void expectWholeService() const {
        ASSERT_EQ(trace->streams.size(), 2) << said.err;
        const LoadedStream& parent = trace->first();
        EXPECT_EQ(parent.info.beginning, Beginning::Baseline) << said.err;
        EXPECT_EQ(parent.made(4321).size(), 77);
        EXPECT_EQ(parent.made(3001).size(), 100);
        EXPECT_EQ(parent.released(523), 200);
        EXPECT_EQ(parent.made(5231).size(), 40);
        EXPECT_EQ(trace->streams[1].info.beginning, Beginning::Forked);
        EXPECT_EQ(trace->streams[1].made(7001).size(), 1);
        for (const LoadedStream& stream : trace->streams) {
            EXPECT_FALSE(stream.info.lostAny());
            trace->expectConsistent(stream);
        }
    }

    Scratch scratch;
    std::string path = scratch / "t.heapscape";
    std::optional<Process> target;
    pid_t pid = 0;
    std::optional<Process> recorder;
    Outcome said;
    std::optional<LoadedTrace> trace;
};

TEST_F(Attach, BeginsWithTheHeapAndFollowsThreadsLibrariesAndForks) {
    start("attach_service", {program("plugins/libplugin_a.so")});
    attach();
    EXPECT_GT(changedCodeBytes(pid), 0);
    letGo(1);
    awaitStep(2);
    const pid_t child = static_cast<pid_t>(ProcessFolder(pid).descendants().at(0));
    EXPECT_EQ(heapscape({"stop", path}).status, 0);
    const LoadedStream& parent = finish().first();
    expectWholeService();
    EXPECT_EQ(earlierBlocksOf(1272), 1000);
    EXPECT_EQ(parent.info.ending, Ending::Stopped);
    EXPECT_TRUE(trace->functionsOf(parent.made(6007).at(0)).starts_with("made_by_a;plugin_entry;main;"));
    EXPECT_TRUE(trace->functionsOf(parent.made(5231).at(39)).starts_with("in_new_thread;"));
    EXPECT_GE(parent.notesOf(NoteKind::ThreadStart).size(), 41);
    EXPECT_EQ(std::ranges::count(parent.notesOf(NoteKind::OwnMap), Bytes{77 << 12}, &Note::size), 1);
    // A block that is resized stays in its arena, which has one number on both sides of the attach.
    for (const BaselineBlock& block : readBaseline(trace->reader, parent.id())) {
        if (block.allocation.usable == Bytes{2008})
            EXPECT_EQ(block.allocation.arena, parent.made(3001).at(0).arena);
    }
    for (const pid_t each : {pid, child}) {
        EXPECT_EQ(changedCodeBytes(each), 0);
        EXPECT_FALSE(contains(ProcessFolder(each).text("maps"), "memfd:heapscape"));
    }
    expectToEndWell(3);
}

TEST_F(Attach, CountsEachEarlierBlockOnceAmongSampledStacks) {
    start("attach_service");
    attach({});
    detach();
    const Outcome weights = heapscape(
        {"sql", path, "SELECT count(*), sum(stack_weight) FROM live_blocks WHERE size = 1272", "--csv"});
    EXPECT_TRUE(contains(weights.out, "1000,1000")) << weights.out << weights.err;
}

TEST_F(Attach, RecordsALinkedInAllocator) {
    start("attach_service_on_jemalloc");
    attach();
    letGo(1);
    awaitStep(2);
    EXPECT_EQ(detach().first().info.allocator, "jemalloc");
    expectWholeService();
    EXPECT_EQ(earlierBlocksOf(1280), 1000);
    expectToEndWell(3);
}

TEST_F(Attach, BeginsMidRunWithoutAWalkerAndLetsExceptionsPass) {
    start("attach_throws", {}, {.environment = {"LD_PRELOAD=libtcmalloc_minimal.so.4"}});
    attach();
    letGo(1);
    awaitStep(2);
    const LoadedStream& stream = detach().first();
    EXPECT_EQ(stream.info.beginning, Beginning::MidRun);
    EXPECT_TRUE(contains(said.err, "could not be listed")) << said.err;
    EXPECT_NE(stream.made(9001).at(0).op, Op::Malloc);
    EXPECT_EQ(stream.released(9001), 1);
    EXPECT_EQ(raw(stream.made(9216).at(0).returned) % 1024, 0);
    expectToEndWell(2);
}

TEST_F(Attach, ASampleOfRegionsSeesEarlierBlocksGo) {
    start("attach_service");
    attach({"--regions", "8", "--max-wait", "1m"});
    letGo(1);
    awaitStep(2);
    const LoadedStream& parent = detach().first();
    trace->expectConsistent(parent);
    size_t large = 0;
    for (const BaselineBlock& block : readBaseline(trace->reader, parent.id())) {
        if (block.allocation.size < Bytes{40'000}) continue;
        ++large;
        EXPECT_NE(std::ranges::count(parent.events, block.allocation.returned, &Event::released), 0);
    }
    EXPECT_EQ(large, 20);
    EXPECT_LT(earlierBlocksOf(1272), 500);
}

TEST_F(Attach, ARollingWindowKeepsTheEarlierBlocks) {
    start("attach_busy", {"0"});
    attach({"--keep", "256K", "--max-wait", "1m"});
    const size_t earlier = [&] {
        const TraceReader reader(path);
        return readBaseline(reader, reader.streams()[0].id).size();
    }();
    letGo(1);
    awaitStep(2);
    const LoadedStream& stream = detach().first();
    EXPECT_EQ(raw(stream.info.endEvent), 2'000'000);
    EXPECT_GE(readBaseline(trace->reader, stream.id()).size(), earlier);
    trace->expectConsistent(stream);
}

TEST_F(Attach, TakesTheChildrenThatAreThereAlready) {
    start("attach_service");
    letGo(1);
    awaitStep(2);
    attach();
    ASSERT_TRUE(eventually([&] {
        const TraceReader reader(path);
        return reader.streams().size() == 2 && reader.streams()[1].beginning == Beginning::Baseline;
    }));
    expectToEndWell(3);
    ASSERT_EQ(finish().streams.size(), 2);
    EXPECT_EQ(trace->streams[1].info.parent, trace->first().id());
    for (const LoadedStream& stream : trace->streams) EXPECT_EQ(stream.info.ending, Ending::Exited);
}

TEST_F(Attach, ReachesIntoAContainerWithNoneOfOurFiles) {
    if (run({"unshare", "-Unmpf", "true"}).status != 0) GTEST_SKIP() << "this kernel allows no namespaces";
    start("attach_service", {"contained"});
    pid = static_cast<pid_t>(ProcessFolder(pid).descendants().at(0));
    attach();
    letGo(1);
    awaitStep(2);
    detach();
    expectWholeService();
    EXPECT_TRUE(trace->functionsOf(trace->first().made(4321).at(0)).starts_with("main;"));
    expectToEndWell(3);
}

TEST_F(Attach, GoesAheadUnderAFilterOnlyIfThatAllowsIt) {
    start("attach_service", {std::to_string(SYS_memfd_create)});
    const Outcome refusal = heapscape(attachWords({}));
    EXPECT_EQ(refusal.status, 1);
    EXPECT_FALSE(fs::exists(path));
    EXPECT_EQ(changedCodeBytes(pid), 0);
    if (contains(refusal.err, "CAP_SYS_ADMIN")) return expectToEndWell(3);
    EXPECT_TRUE(contains(refusal.err, "forbids memfd_create")) << refusal.err;

    start("attach_service", {std::to_string(SYS_reboot)});
    attach();
    letGo(1);
    awaitStep(2);
    detach();
    expectWholeService();
    expectToEndWell(3);
}

TEST_F(Attach, StopsAtAFilterThatComesLater) {
    start("attach_then_sandbox");
    attach();
    expectToEndWell(1);
    EXPECT_EQ(finish().made(5005), 0);
    EXPECT_TRUE(contains(said.err, "installed a seccomp filter")) << said.err;
}

TEST_F(Attach, ARefusedSecondOneLeavesThePatchesOfTheFirst) {
    start("attach_service");
    attach();
    kill(pid, SIGSTOP);
    ASSERT_TRUE(eventually(
        [&] { return recorder::statusField(ProcessFolder(pid).text("status"), "State")[0] == 'T'; }));
    const Outcome second = heapscape({"record", "-o", scratch / "second", "--attach", std::to_string(pid)});
    EXPECT_TRUE(contains(second.err, "it is suspended")) << second.err;
    EXPECT_GT(changedCodeBytes(pid), 0);
    kill(pid, SIGCONT);
}

TEST_F(Attach, RefusesWithTheReason) {
    start("attach_service");
    kill(pid, SIGSTOP);
    ASSERT_TRUE(eventually(
        [&] { return recorder::statusField(ProcessFolder(pid).text("status"), "State")[0] == 'T'; }));
    expectRefusal("it is suspended");
    kill(pid, SIGCONT);
    attach();
    path = scratch / "second.heapscape";
    expectRefusal("another heapscape is recording it");
    EXPECT_FALSE(fs::exists(path));
    path = scratch / "t.heapscape";
    letGo(1);
    awaitStep(2);
    detach();
    expectWholeService();
    EXPECT_TRUE(contains(heapscape(attachWords({"--paused"})).err, "does not go with --paused"));
    EXPECT_TRUE(contains(heapscape({"record", "--attach", "redis"}).err, "not a process id"));
    expectToEndWell(3);
    expectRefusal("no such process");
}

TEST_F(Attach, ThreadsSurviveInPatchedBytesHandlersCallsAndLocks) {
    start("attach_hazards");
    attach();
    letGo(1);
    awaitStep(2);
    // Some are now in handlers that have interrupted the probe itself, and stay there through two more.
    detach();
    EXPECT_FALSE(contains(said.err, "not followed")) << said.err;
    EXPECT_TRUE(contains(said.err, "may have been in the allocator")) << said.err;
    EXPECT_EQ(changedCodeBytes(pid), 0);
    attach();
    kill(recorder->pid(), SIGKILL);
    recorder->wait();
    attach();
    letGo(2);
    awaitStep(3);
    EXPECT_EQ(detach().first().released(8009), 1);
    expectToEndWell(3);
}

TEST_F(Attach, DropsAndCountsRatherThanWait) {
    start("attach_busy", {"0"});
    attach({});
    kill(recorder->pid(), SIGSTOP);
    letGo(1);
    awaitStep(2);
    kill(recorder->pid(), SIGCONT);
    const StreamInfo& stream = detach().first().info;
    EXPECT_GT(stream.lostEvents, 0);
    EXPECT_EQ(stream.events() + stream.lostEvents, 2'000'000);
    EXPECT_TRUE(contains(said.err, "events were lost")) << said.err;
}

TEST_F(Attach, SurvivesKillsOfTheRecorderAndLeavesNoMoreEachTime) {
    start("attach_busy", {"2"});
    const double began = secondsNow();
    EXPECT_EQ(heapscape(attachWords({"--duration", "10ms", "--no-follow"})).status, 0);
    std::minstd_rand random(1);
    std::uniform_real_distribution<double> delay(0, secondsNow() - began);
    for (int round = 0; round < 12; ++round) {
        Process killed(Words{buildPath("bin/heapscape")} + attachWords({"--duration", "10ms"}));
        usleep(static_cast<useconds_t>(delay(random) * 1e6));
        kill(killed.pid(), SIGKILL);
        killed.wait();
    }
    const Outcome last = heapscape(attachWords({"--duration", "10ms"}));
    EXPECT_EQ(last.status, 0) << last.err;
    EXPECT_EQ(changedCodeBytes(pid), 0);
    letGo(1);
    awaitStep(2);
    const std::string maps = ProcessFolder(pid).text("maps");
    EXPECT_EQ(heapscape(attachWords({"--duration", "10ms"})).status, 0);
    EXPECT_EQ(ProcessFolder(pid).text("maps"), maps);
    expectToEndWell(2);
}

using Static = Recorded;
HEAPSCAPE_ON(Static, "glibc");

TEST_P(Static, EveryCallIsThatOfTheProgramsOwnLog) {
    SKIP_WITHOUT_PATCHING();
    for (const Words& flags : {Words{"--stacks", "all"}, Words{"--exec"}}) {
        record({program("static_calls"), "4000"}, flags);
        ASSERT_TRUE(eventually([&] { return !TraceReader(path).isBeingWritten(); }));
        const LoadedTrace& trace = load();
        ASSERT_EQ(trace.streams.size(), 2) << outcome.err;
        EXPECT_EQ(trace.first().info.beginning, Beginning::Empty);
        const Words logged = split(outcome.out, '\n');
        ASSERT_EQ(logged.size(), 4000);
        for (const size_t half : {0, 1}) {
            std::string calls;
            for (const Event& event : trace.streams[half].events)
                calls += fmt::format("{} {} {}\n", raw(event.released), raw(event.size), raw(event.returned));
            // libc makes a few calls of its own, as it starts and ends.
            EXPECT_LT(trace.streams[half].events.size(), 2020);
            EXPECT_TRUE(contains(
                calls, fmt::format("{}\n", fmt::join(std::span(logged).subspan(2000 * half, 2000), "\n"))));
        }
        const auto hasStack = [](const Event& event) { return event.stack != StackId::None; };
        EXPECT_TRUE(
            trace.functionsOf(*std::ranges::find_if(trace.streams[1].events, hasStack)).starts_with("main;"));
    }
}

TEST_P(Static, ItsDynamicChildrenAreFollowed) {
    SKIP_WITHOUT_PATCHING();
    const LoadedTrace& trace = recordUnchanged({program("static"), "/bin/true"});
    const auto isTrue = [](const LoadedStream& stream) { return stream.info.command.at(0) == "/bin/true"; };
    EXPECT_EQ(std::ranges::count_if(trace.streams, isTrue), 2);
    EXPECT_FALSE(contains(outcome.err, "unrecorded")) << outcome.err;
}

TEST_P(Static, AndAttachingAreRefusedWithTheReasonOnlyWhereNothingIsPatched) {
    const Process target({"sleep", "60"});
    for (const Outcome& each :
         {run(recordCommand({program("static")})),
          heapscape({"record", "-o", scratch / "attached", "--max-pause", "1m", "--duration", "10ms",
                     "--attach", std::to_string(target.pid())})}) {
        const bool refuses = machine::kWhyNoPatching != nullptr;
        EXPECT_EQ(each.status, refuses ? 1 : 0) << each.err;
        if (refuses)
            EXPECT_TRUE(contains(each.err, "AArch64") && contains(each.err, "heapscape inspect")) << each.err;
    }
}

}  // namespace
}  // namespace heapscape::testing
