/* Threads end in every way, each on a stack of its own size, and the last of them just before the process
 * does. The argument says how that ends: by "exit", "kill" or "exec". */
#include <signal.h>

#include "program.h"

enum { PARKED = 6 };
static atomic_int arrived;
static atomic_int last_id;

static void* work(void* size) {
    touch((size_t)size);
    last_id = gettid();
    return NULL;
}

static void* detach_itself(void* size) {
    pthread_detach(pthread_self());
    return work(size);
}

static void* park(void* size) {
    touch((size_t)size);
    ++arrived;
    for (;;) pause();
}

static pthread_t spawn(void* (*function)(void*), size_t pages, int state) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, pages * PAGE_BYTES);
    pthread_attr_setdetachstate(&attributes, state);
    pthread_t thread;
    last_id = 0;
    CHECK(pthread_create(&thread, &attributes, function, (void*)(5000 + pages)) == 0);
    return thread;
}

static void wait_until_gone(void) {
    while (last_id == 0 || tgkill(getpid(), last_id, 0) == 0) sched_yield();
}

int main(int argc, char** argv) {
    if (argc < 2) return 0;
    for (int i = 0; i < PARKED; ++i) {
        const pthread_t thread = spawn(park, 101, PTHREAD_CREATE_JOINABLE);
        pthread_attr_t actual;
        void* stack;
        size_t size;
        pthread_getattr_np(thread, &actual);
        pthread_attr_getstack(&actual, &stack, &size);
        dprintf(1, "%zu %zu\n", (size_t)stack, size);
    }
    while (arrived < PARKED) sched_yield();
    /* In rising order of size, so that none gets another's stack from the cache. */
    spawn(work, 103, PTHREAD_CREATE_JOINABLE);
    wait_until_gone();
    pthread_join(spawn(work, 105, PTHREAD_CREATE_JOINABLE), NULL);
    spawn(detach_itself, 107, PTHREAD_CREATE_JOINABLE);
    wait_until_gone();
    spawn(work, 109, PTHREAD_CREATE_DETACHED);
    wait_until_gone();
    if (strcmp(argv[1], "kill") == 0) raise(SIGKILL);
    if (strcmp(argv[1], "exec") == 0) execl(argv[0], argv[0], NULL);
}
