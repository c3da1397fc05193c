#include "recorder/probe/life_cycle.h"

#include <algorithm>

#include "recorder/probe/image.h"

namespace heapscape::probe {
namespace {

std::atomic<uint64_t> forks;

}  // namespace

void attachNow() {
    inProbe([](Writer& self) { isRecording(self); });
}

void beforeFork() {
    inProbe([](Writer& self) {
        const uint64_t serial = ++forks;
        self.forkSerial = writeValue(self, RecordKind::Forking, serial) ? serial : 0;
        self.limit = 0;  // another library's handler may allocate in the child before ours has run
    });
}

void afterForkInParent() {
    inProbe([](Writer& self) {
        if (self.forkSerial != 0) writeValue(self, RecordKind::Forked, self.forkSerial);
        self.forkSerial = 0;
    });
}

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

}  // namespace heapscape::probe
