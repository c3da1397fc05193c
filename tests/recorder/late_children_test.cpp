// Children that attach late: after their parent has gone, or after the recording has ended.

#include <sys/mman.h>

#include "recorder/collector/listener.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/probe/hand_over.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

class LateChildren : public Recorded {
protected:
    // The child that execs prints its environment, which it gave as empty.
    Words command(const std::string& parentsEnd) const {
        return recordCommand({program("late_children"), parentsEnd, go, "/usr/bin/env"});
    }
    void waitUntilParentIsStored(const Process& process) const {
        waitUntilReady(process);
        ASSERT_TRUE(eventually([&] { return TraceReader(path).streams().at(0).ending != Ending::Open; }));
    }
    void expectFollowedAfter(const std::string& parentsEnd) {
        Process process(command(parentsEnd));
        waitUntilParentIsStored(process);
        letGo();
        outcome = process.wait();
        EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
        const LoadedTrace& trace = load();
        EXPECT_EQ(trace.streams.size(), parentsEnd == "exec" ? 4 : 3);
        EXPECT_EQ(trace.made(5003), 1);
        for (const LoadedStream& stream : trace.streams) {
            if (stream.made(5003).empty()) continue;
            // The stream is Forked, so loading has checked its last free against the parent's heap.
            EXPECT_EQ(stream.info.beginning, Beginning::Forked);
            EXPECT_EQ(stream.events.size(), 3);
        }
    }
};
HEAPSCAPE_ON(LateChildren, "glibc", "hsmalloc");

TEST_P(LateChildren, AreFollowedAfterTheParentExits) {
    expectFollowedAfter("exit");
}

TEST_P(LateChildren, AreFollowedAfterTheParentExecs) {
    expectFollowedAfter("exec");
}

TEST_P(LateChildren, AreFollowedAfterTheParentIsKilled) {
    expectFollowedAfter("kill");
}

TEST_P(LateChildren, AreLeftAloneOnceTheRecordingHasEnded) {
    // The shell outlasts the orphans, since they hold its pipe.
    Process process(Words{"sh", "-c", "\"$@\" | cat", "sh"} + command("exit"));
    waitUntilParentIsStored(process);
    ASSERT_EQ(heapscape({"stop", path}).status, 0);
    letGo();
    EXPECT_EQ(process.wait().out, "ready\nready\n");
    EXPECT_EQ(load().streams.size(), 1);
}

TEST_P(LateChildren, AnExecThatIsNotFollowedIsCountedBeforeAttaching) {
    record({program("raw_fork"), program("static")});
    EXPECT_TRUE(contains(outcome.err, "2 of the programs that were started went unrecorded")) << outcome.err;
}

TEST(Listener, TurnsOffWhoeverIsStillWaitingAndRefusesTheRest) {
    probe::Settings settings{};
    recorder::Listener listener(settings);
    recorder::Descriptor memory(memfd_create("image", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    ASSERT_EQ(ftruncate(memory.get(), static_cast<off_t>(probe::slotOffset(0))), 0);
    ASSERT_EQ(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
    ASSERT_TRUE(probe::handOver(settings, {.request = probe::Request::Stop}, -1));
    ASSERT_TRUE(probe::handOver(settings, {}, memory.get()));
    const recorder::SharedImage image(std::move(memory));
    ASSERT_EQ(image.header().recording, probe::Recording::On);
    listener.turnAway();
    EXPECT_EQ(image.header().recording, probe::Recording::Off);
    EXPECT_FALSE(probe::handOver(settings, {}, -1));
}

}  // namespace
}  // namespace heapscape::testing
