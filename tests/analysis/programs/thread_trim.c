// Four threads leave free pages among their blocks and at the tops of their arenas. A forked copy calls
// malloc_trim and prints how many bytes came back, so this process still holds them when it ends.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>

#include "resident.h"

enum { kThreads = 4, kBlocks = 150000, kSize = 100 };

static void* blocks[kThreads][kBlocks];
static pthread_barrier_t together;

// Blocks this small wait in fast bins, so freeing them does not shrink the arena.
static void* work(void* own) {
    void** mine = own;
    for (int i = 0; i < kBlocks; ++i) mine[i] = memset(malloc(kSize), 1, kSize);
    pthread_barrier_wait(&together);
    for (int i = 0; i < kBlocks; ++i) {
        if (i > kBlocks * 2 / 3 || i % 200 != 0) free(mine[i]);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[kThreads];
    pthread_barrier_init(&together, NULL, kThreads);
    for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, work, blocks[i]);
    for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
    if (fork() == 0) {
        const long before = anonymousBytes();
        malloc_trim(0);
        printf("%ld\n", before - anonymousBytes());
        return 0;
    }
    wait(NULL);
    return 0;
}
