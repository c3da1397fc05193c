// Start, fork and exit. None of this is needed for a trace to be right: after SIGKILL the collector has
// every completed call. It only adds what a process knows best, such as where in the order it forked.

#include <unistd.h>

#include <algorithm>

#include "recorder/probe/environment.h"
#include "recorder/probe/image.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {
namespace {

std::atomic<uint64_t> forks;

template <typename Work>
void inProbe(Work&& work) {
    Writer& self = writer;
    if (!enter(self)) return;
    work(self);
    leave(self);
}

void attach() {
    inProbe([](Writer& self) { isRecording(self); });
}

void beforeFork() {
    inProbe([](Writer& self) {
        const uint64_t serial = ++forks;
        self.forkSerial = writeValue(self, RecordKind::Forking, serial) ? serial : 0;
    });
}

void afterForkInParent() {
    inProbe([](Writer& self) {
        if (self.forkSerial != 0) writeValue(self, RecordKind::Forked, self.forkSerial);
        self.forkSerial = 0;
    });
}

[[gnu::constructor]] void start() {
    attach();
    // The child attaches at once, before it can drop the privileges or leave the namespace that it needs to.
    if (!image.off) pthread_atfork(beforeFork, afterForkInParent, attach);
}

// Gives the collector a moment to look at the process's memory before it is gone.
void announceExit() {
    if (!ownsImage()) return;
    ImageHeader& header = *image.header;
    header.exiting = 1;
    ringDoorbell(header);
    const Nanoseconds deadline = monotonicTime() + Nanoseconds{image.settings.exitWait};
    for (Nanoseconds now = monotonicTime(); now < deadline; now = monotonicTime()) {
        if (header.exitAnswered != 0 || header.recording == Recording::Off || header.collectorIsDead())
            return;
        sleepWhile(header.exitAnswered, 0, std::min(deadline - now, milliseconds(20)));
    }
}

[[gnu::destructor]] void finish() {
    if (ownsImage()) reportCounters();
    announceExit();
}

}  // namespace
}  // namespace heapscape::probe

extern "C" [[gnu::visibility("default")]] void _exit(int status) {
    heapscape::probe::announceExit();
    for (;;) heapscape::probe::systemCall(SYS_exit_group, status);
}

extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept {
    _exit(status);
}
