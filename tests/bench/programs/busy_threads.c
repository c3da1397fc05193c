// Threads that never rest, as a loaded cache's workers. They share 500 MiB of blocks, and each replaces one
// at random among the first SPREAD of its own, then computes for WORK rounds.
// Usage: busy_threads THREADS STEPS SPREAD WORK

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlocks = 2000000, kMostThreads = 256 };

static size_t share;
static long steps;
static size_t spread;
static long rounds;

static uint64_t nextRandom(uint64_t* state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

static unsigned char* newBlock(uint64_t* state) {
    const size_t size = 16 + nextRandom(state) % 496;
    unsigned char* block = malloc(size);
    if (block == NULL) abort();
    block[0] = block[size - 1] = (unsigned char)size;
    return block;
}

static void* work(void* result) {
    uint64_t* seed = result;
    uint64_t state = *seed;
    unsigned char** blocks = calloc(share, sizeof *blocks);
    if (blocks == NULL) abort();
    for (size_t i = 0; i < share; ++i) blocks[i] = newBlock(&state);
    for (long step = 0; step < steps; ++step) {
        const size_t slot = nextRandom(&state) % spread;
        free(blocks[slot]);
        blocks[slot] = newBlock(&state);
        for (long round = 0; round < rounds; ++round) {
            const uint64_t bits = nextRandom(&state);
            state ^= bits;
        }
    }
    *seed = state;
    return blocks;
}

int main(int argc, char** argv) {
    const size_t count = argc == 5 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0 || count > kMostThreads) return 2;
    share = kBlocks / count;
    steps = strtol(argv[2], NULL, 10);
    spread = strtoul(argv[3], NULL, 10);
    rounds = strtol(argv[4], NULL, 10);
    if (spread == 0 || spread > share) return 2;
    pthread_t threads[kMostThreads];
    uint64_t seeds[kMostThreads];
    for (size_t i = 0; i < count; ++i) {
        seeds[i] = i + 1;
        if (pthread_create(&threads[i], NULL, work, &seeds[i]) != 0) return 1;
    }
    uint64_t total = 0;
    for (size_t i = 0; i < count; ++i) {
        pthread_join(threads[i], NULL);
        total += seeds[i];
    }
    printf("%llu\n", (unsigned long long)total);
    return 0;
}
