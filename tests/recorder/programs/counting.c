/* counting THREADS CALLS [kill | crash | wait FILE]: a thread's call number n asks for 1 + n % 9973 bytes,
 * so a reader can tell a true prefix. With `kill` or `crash`, the first thread to finish ends the process. */
#include <signal.h>
#include <sys/resource.h>

#include "program.h"

enum { kSlots = 500 };

static long calls;
static int last_signal;
static _Atomic(void*) slots[kSlots];

static void* count(void* unused) {
    uint32_t seed = (uint32_t)gettid();
    void* held = NULL;
    for (long n = 0; n < calls; ++n) {
        held = atomic_exchange(&slots[next_random(&seed) % kSlots], realloc(held, 1 + n % 9973));
        if (n % 3 == 0) {
            free(held);
            held = NULL;
        }
    }
    if (last_signal != 0) raise(last_signal);
    free(held);
    return unused;
}

int main(int argc, char** argv) {
    pthread_t threads[16];
    const int thread_count = atoi(argv[1]);
    calls = atol(argv[2]);
    if (argc > 3 && strcmp(argv[3], "kill") == 0) last_signal = SIGKILL;
    if (argc > 3 && strcmp(argv[3], "crash") == 0) last_signal = SIGSEGV;
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    for (int i = 0; i < 100; ++i) CHECK(malloc(50001) != NULL);
    if (argc > 4) wait_for(argv[4]);
    for (int i = 0; i < thread_count; ++i) threads[i] = start(count, NULL);
    for (int i = 0; i < thread_count; ++i) pthread_join(threads[i], NULL);
    CHECK(write(1, "done\n", 5) == 5);
}
