// Sandboxes that deny a call, network namespaces, and C libraries other than the usual one.

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>

#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using Sandbox = Recorded;
HEAPSCAPE_ON(Sandbox, "glibc");

Words denying(long call, int thirdArgument = -1) {
    return {program("deny"), std::to_string(call), std::to_string(thirdArgument)};
}

TEST_P(Sandbox, EachCallThatStartUpNeedsIsNamedWhenDenied) {
    const std::pair<long, const char*> needed[] = {
        {SYS_getrandom, "getrandom"}, {SYS_socket, "socket"},
        {SYS_bind, "bind"},           {SYS_listen, "listen"},
        {SYS_connect, "connect"},     {SYS_getsockopt, "getsockopt"},
        {SYS_sendmsg, "sendmsg"},     {SYS_accept4, "accept4"},
        {SYS_recvmsg, "recvmsg"},     {SYS_memfd_create, "memfd_create"}};
    for (const auto& [call, name] : needed) {
        std::filesystem::remove(path);
        const Outcome denied =
            run(denying(call) + recordCommand({program("simple")}), {.timeoutSeconds = 30});
        EXPECT_FALSE(denied.timedOut) << name;
        EXPECT_TRUE(contains(denied.err, fmt::format("system call {} failed", name)))
            << name << ": " << denied.err;
    }
}

TEST_P(Sandbox, CallsThatAreOnlyWantedMayBeDenied) {
    for (const long call :
         {SYS_madvise, SYS_getrlimit, SYS_pidfd_open, SYS_membarrier, SYS_sched_getaffinity}) {
        std::filesystem::remove(path);
        outcome = run(denying(call) + recordCommand({program("simple")}), {.timeoutSeconds = 30});
        EXPECT_EQ(load().first().released(5003), 1) << call << ": " << outcome.err;
    }
}

// As under gVisor.
TEST_P(Sandbox, ForksAreFollowedWhereTheKernelWipesNoPage) {
    for (const char* name : {"raw_fork", "fork_under_churn", "vfork_spawn"}) {
        const LoadedTrace& usual = record({program(name)});
        const std::pair expected(usual.streams.size(), usual.made(5005));
        std::filesystem::remove(path);
        outcome = run(denying(SYS_madvise, MADV_WIPEONFORK) + recordCommand({program(name)}));
        const LoadedTrace& trace = load();
        EXPECT_EQ(std::pair(trace.streams.size(), trace.made(5005)), expected) << name << ": " << outcome.err;
        for (const LoadedStream& stream : trace.streams) trace.expectConsistent(stream);
    }
}

TEST_P(Sandbox, ChildrenAreFollowedIntoNewNetworks) {
    if (run({program("new_network")}).status != 0) GTEST_SKIP() << "namespaces are not allowed here";
    const LoadedTrace& trace = recordUnchanged({program("new_network")});
    EXPECT_EQ(trace.made(5003), 3) << outcome.err;
    EXPECT_EQ(trace.made(5005), 3);
    EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
}

TEST_P(Sandbox, AProgramInBubblewrapIsRecorded) {
    if (!isInstalled("bwrap")) GTEST_SKIP() << "bubblewrap is not installed";
    const Words wrapped{"bwrap", "--unshare-all", "--ro-bind", "/", "/", program("simple")};
    if (run(wrapped).status != 0) GTEST_SKIP() << "namespaces are not allowed here";
    EXPECT_EQ(recordUnchanged(wrapped).made(5003), 1) << outcome.err;
}

using CLibrary = Recorded;
HEAPSCAPE_ON(CLibrary, "glibc");

TEST_P(CLibrary, AChildOfPidfdSpawnIsFollowed) {
    EXPECT_EQ(recordUnchanged({program("pidfd_spawn")}).made(5003), 2);
}

TEST_P(CLibrary, MappedBlocksHaveTheirUsableSizesAndWholePages) {
    const LoadedStream& stream = record({program("mapped_blocks")}).first();
    std::string recorded;
    for (const uint64_t size : {500003, 500005, 900007})
        recorded += fmt::format("{} {}\n", raw(stream.made(size).at(0).returned),
                                raw(stream.made(size).at(0).usable));
    EXPECT_EQ(recorded, outcome.out);
    for (const Note& note : stream.notesOf(NoteKind::Map)) {
        if (note.arena == ArenaId::None) EXPECT_EQ((raw(note.address) | raw(note.size)) % getpagesize(), 0U);
    }
}

TEST_P(CLibrary, MallocCheckStaysOn) {
    const RunOptions checking{.environment = {"LD_PRELOAD=libc_malloc_debug.so.0", "MALLOC_CHECK_=3"}};
    ASSERT_EQ(run({program("mapped_blocks"), "overrun"}, checking).signal, SIGABRT);
    EXPECT_EQ(record({program("mapped_blocks")}, {}, checking).made(500003), 1);
    std::filesystem::remove(path);
    EXPECT_EQ(run(recordCommand({program("mapped_blocks"), "overrun"}), checking).signal, SIGABRT);
}

TEST_P(CLibrary, MuslIsRefusedLeftAloneAsAChildAndInspectedByMapping) {
    if (!isInstalled("musl-gcc")) GTEST_SKIP() << "musl-tools is not installed";
    const std::string onMusl = scratch / "on-musl";
    writeFile(onMusl + ".c",
              "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
              "int main(int n) { memset(malloc(9 << 20), 1, 9 << 20); write(1, \"ran\\n\", 4); if (n > 1) "
              "pause(); }");
    ASSERT_EQ(run({"musl-gcc", "-w", "-fno-builtin", "-o", onMusl, onMusl + ".c"}).status, 0);
    const Outcome refusal = run(recordCommand({onMusl}));
    EXPECT_EQ(refusal.status, 1);
    EXPECT_TRUE(contains(refusal.err, "built on musl")) << refusal.err;
    EXPECT_FALSE(std::filesystem::exists(path));

    recordUnchanged({"sh", "-c", "\"$0\"; PATH=$1 /usr/bin/env on-musl; true", onMusl, scratch.path()});
    EXPECT_EQ(outcome.out, "ran\nran\n");
    EXPECT_TRUE(contains(outcome.err, "2 of the programs")) << outcome.err;

    const Process waiting({onMusl, "wait"});
    ASSERT_TRUE(eventually([&] { return !waiting.outputSoFar().empty(); }));
    const Outcome inspection = heapscape({"inspect", std::to_string(waiting.pid()), "--max-pause", "30s"});
    EXPECT_TRUE(contains(inspection.out, "It has musl") && contains(inspection.out, "by mapping"))
        << inspection.out << inspection.err;
}

}  // namespace
}  // namespace heapscape::testing
