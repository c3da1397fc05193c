// fork, while other threads are inside libc.
#include <fcntl.h>

#include <atomic>

#include "scenario.h"

namespace {

void forkAndWait() {
    const pid_t child = fork();
    if (child == 0) {
        std::thread([] { fflush(nullptr); }).join();  // hangs if the list of streams stayed locked
        _exit(0);
    }
    CHECK(succeeds(child));
}

// Allocates nothing, so that the thread cannot be asleep on a lock of the heap that we hold.
void awaitSleep(const std::atomic<pid_t>& thread) {
    while (thread == 0) std::this_thread::yield();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread.load());
    for (char status[512] = ""; strstr(status, ") S ") == nullptr; std::this_thread::yield()) {
        const int file = open(path, O_RDONLY);
        CHECK(read(file, status, sizeof status - 1) > 0);
        close(file);
    }
}

}  // namespace

// As in getline, a stream's holder allocates. fflush holds the list of streams and waits for that
// stream, and fork waits for the list.
SCENARIO(forkWhileStreamsAreBusy) {
    alarm(30);
    FILE* stream = fopen("/dev/null", "w");
    std::atomic<bool> held = false;
    std::atomic<pid_t> flusherId = 0;
    std::atomic<pid_t> forkerId = 0;
    std::thread holder([&] {
        flockfile(stream);
        held = true;
        awaitSleep(forkerId);
        free(filled(100000, 1));
        funlockfile(stream);
    });
    std::thread flusher([&] {
        while (!held) std::this_thread::yield();
        flusherId = gettid();
        fflush(nullptr);
    });
    awaitSleep(flusherId);
    forkerId = gettid();
    forkAndWait();
    holder.join();
    flusher.join();
    std::thread([] { fflush(nullptr); }).join();
}

SCENARIO(forkTwice) {
    alarm(30);
    if (strcmp(argument(), "threaded") == 0) std::thread([] {}).join();
    forkAndWait();
    forkAndWait();
}
