// The start and the end of a probe that the loader has brought in.

#include <unistd.h>

#include <algorithm>

#include "recorder/probe/image.h"
#include "recorder/probe/life_cycle.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {
namespace {

// The frames of Python and Go can be read only once the collector has seen the modules, and said how.
void awaitRuntimes(Writer& self) {
    if (image.settings.stacks == kNoStacks || self.ring == nullptr ||
        !(findFrom(firstObject(), "_PyRuntime") || findFrom(firstObject(), "_cgo_topofstack")))
        return;
    const Nanoseconds start = monotonicTime();
    const Nanoseconds deadline = start + Nanoseconds{image.settings.maxWait};
    for (Nanoseconds now = start; now < deadline; now = monotonicTime()) {
        self.ring->writerAsleep.store(1);
        if (self.ring->tail.load() == self.head || !hasImage() || self.header->collectorIsDead()) return;
        if (now - start >= milliseconds(100) && isAbandoned()) return;
        ringDoorbell(*self.header);
        sleepWhile(self.ring->writerAsleep, 1, std::min(deadline - now, milliseconds(20)));
    }
}

void afterForkInChild() {
    noticeFork();
    attachNow();
}

[[gnu::constructor]] void start() {
    attachNow();
    if (!image.off) inProbe(awaitRuntimes);
    if (!image.off) pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);
}

[[gnu::destructor]] void finish() {
    if (ownsImage()) reportCounters();
    announceExit();
}

}  // namespace

bool noticesForks() {
    return true;
}

}  // namespace heapscape::probe

extern "C" [[gnu::visibility("default")]] void _exit(int status) {
    heapscape::probe::announceExit();
    for (;;) heapscape::probe::systemCall(SYS_exit_group, status);
}

extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept {
    _exit(status);
}
