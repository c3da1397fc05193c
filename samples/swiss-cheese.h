// Each round allocates many blocks, keeps every other one for good and frees the rest. The heap grows
// and is full of holes, which slows an allocator that has to search for one.
#pragma once

#include <time.h>

#include "sample.h"

typedef struct Record {
    struct Record* next;
    char payload[504];
} Record;

typedef struct {
    void* (*allocate)(size_t size);
    void (*release)(void* block);
} Heap;

static inline double nanosecondsNow(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// Every so many rounds, prints the mean time of that round's allocations.
static inline void makeCheese(Heap heap, size_t rounds, size_t blocks, size_t printEvery) {
    Record* lists[2] = {NULL, NULL};  // kept, and passing
    for (size_t round = 1; round <= rounds; ++round) {
        const double start = nanosecondsNow();
        for (size_t i = 0; i < blocks; ++i) {
            Record* record = must(heap.allocate(sizeof *record));
            record->next = lists[i % 2];
            lists[i % 2] = record;
        }
        if (round % printEvery == 0)
            printf("round %zu: %.0f ns\n", round, (nanosecondsNow() - start) / (double)blocks);
        while (lists[1] != NULL) {
            Record* record = lists[1];
            lists[1] = record->next;
            heap.release(record);
        }
    }
    printf("%zu blocks kept\n", rounds * ((blocks + 1) / 2));
}
