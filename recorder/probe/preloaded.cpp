// The start and the end of a probe that the loader has brought in.

#include <unistd.h>

#include "recorder/probe/image.h"
#include "recorder/probe/life_cycle.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {
namespace {

[[gnu::constructor]] void start() {
    attachNow();
    if (!image.off) pthread_atfork(beforeFork, afterForkInParent, attachNow);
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
