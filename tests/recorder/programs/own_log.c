/* Threads free and resize one another's blocks, and each keeps its own log of every call. */

#include "program.h"

enum { kThreads = 4, kCalls = 20000, kSlots = 64, kFence = 7777777 };

static struct Call {
    void* old;
    size_t size;
    void* result;
} calls[kThreads][kCalls];
static _Atomic(void*) slots[kSlots];
static pid_t ids[kThreads];

static void* work(void* argument) {
    const size_t self = (size_t)argument;
    uint32_t seed = (uint32_t)self;
    ids[self] = gettid();
    void* held = NULL;
    touch(kFence);
    for (struct Call* call = calls[self]; call < calls[self] + kCalls; ++call) {
        /* Mostly too large for a thread's cache, so that a block freed here is soon another thread's. */
        const size_t size = next_random(&seed) % 64 == 0 ? 200000 : 1 + next_random(&seed) % 4 * 20000;
        if (held == NULL) {
            *call = (struct Call){NULL, size, malloc(size)};
        } else if (next_random(&seed) % 3 == 0) {
            *call = (struct Call){held, 0, NULL};
            free(held);
        } else {
            *call = (struct Call){held, size, NULL};
            call->result = realloc(held, size);
        }
        held = atomic_exchange(&slots[next_random(&seed) % kSlots], call->result);
    }
    touch(kFence);
    return NULL;
}

int main(void) {
    pthread_t threads[kThreads];
    for (size_t i = 0; i < kThreads; ++i) threads[i] = start(work, (void*)i);
    for (size_t i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < kThreads; ++i) {
        for (struct Call* call = calls[i]; call < calls[i] + kCalls; ++call) {
            printf("%d %zu %zu %zu\n", ids[i], (size_t)call->old, call->size, (size_t)call->result);
        }
    }
}
