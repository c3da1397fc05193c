// Each thread allocates a small counter and increments it. If the allocator puts two threads' counters
// on one cache line, their CPUs fight over it. With HANDED above 1, each thread first frees a block that
// the main thread made, which tempts a thread cache into giving it that very block.
#include "sample.h"

enum { kMostThreads = 64, kCacheLine = 64 };

static size_t increments;
static void* gifts[kMostThreads];
static uintptr_t lines[kMostThreads];
static pthread_barrier_t allAllocated;

static void* work(void* number) {
    free(must(malloc(1000)));  // the thread is at work already, and has its cache
    free(gifts[(size_t)number]);
    volatile size_t* counter = must(calloc(1, sizeof *counter));
    lines[(size_t)number] = (uintptr_t)counter / kCacheLine;
    pthread_barrier_wait(&allAllocated);
    for (size_t i = 0; i < increments; ++i) __atomic_add_fetch(counter, 1, __ATOMIC_RELAXED);
    free((void*)counter);
    return NULL;
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[THREADS [INCREMENTS [HANDED]]]"};
    const size_t asked = argument(arguments, 1, 2);
    const size_t threads = asked < kMostThreads ? asked : kMostThreads;
    increments = argument(arguments, 2, 20000000);
    for (size_t i = 0; i < threads && argument(arguments, 3, 1) > 1; ++i)
        gifts[i] = must(malloc(sizeof(size_t)));
    pthread_barrier_init(&allAllocated, NULL, (unsigned)threads);
    runThreads(threads, work);
    size_t pairs = 0;
    for (size_t i = 0; i < threads; ++i) {
        for (size_t j = 0; j < i; ++j) pairs += lines[i] == lines[j];
    }
    printf("%zu pairs of threads shared a cache line\n", pairs);
    return 0;
}
