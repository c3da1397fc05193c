/* counting THREADS CALLS [kill | wait FILE]: a thread's call number n asks for 1 + n % 9973 bytes, so a
 * reader can tell a true prefix. With `kill`, the first thread to finish kills the process. */
#include <signal.h>

#include "program.h"

enum { kSlots = 500 };

static long calls;
static int kills;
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
    if (kills) raise(SIGKILL);
    free(held);
    return unused;
}

int main(int argc, char** argv) {
    pthread_t threads[16];
    const int thread_count = atoi(argv[1]);
    calls = atol(argv[2]);
    kills = argc > 3 && strcmp(argv[3], "kill") == 0;
    for (int i = 0; i < 100; ++i) CHECK(malloc(50001) != NULL);
    if (argc > 4) wait_for(argv[4]);
    for (int i = 0; i < thread_count; ++i) threads[i] = start(count, NULL);
    for (int i = 0; i < thread_count; ++i) pthread_join(threads[i], NULL);
    CHECK(write(1, "done\n", 5) == 5);
}
