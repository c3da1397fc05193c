// Threads that never rest, as a loaded cache's workers: each replaces blocks at random among its share of
// 500 MiB, and reads a few others in between. Usage: busy_threads THREADS STEPS READS

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBlocks = 2000000, kMostThreads = 256 };

static size_t share;
static long steps;
static long reads;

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
    uint64_t* sum = result;
    uint64_t state = *sum;
    uint64_t seen = 0;
    unsigned char** blocks = calloc(share, sizeof *blocks);
    if (blocks == NULL) abort();
    for (size_t i = 0; i < share; ++i) blocks[i] = newBlock(&state);
    for (long step = 0; step < steps; ++step) {
        const size_t slot = nextRandom(&state) % share;
        free(blocks[slot]);
        blocks[slot] = newBlock(&state);
        for (long read = 0; read < reads; ++read) seen += *blocks[nextRandom(&state) % share];
    }
    *sum = seen;
    return blocks;
}

int main(int argc, char** argv) {
    const size_t count = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0 || count > kMostThreads) return 2;
    share = kBlocks / count;
    steps = strtol(argv[2], NULL, 10);
    reads = strtol(argv[3], NULL, 10);
    pthread_t threads[kMostThreads];
    uint64_t sums[kMostThreads];
    for (size_t i = 0; i < count; ++i) {
        sums[i] = i + 1;
        if (pthread_create(&threads[i], NULL, work, &sums[i]) != 0) return 1;
    }
    uint64_t total = 0;
    for (size_t i = 0; i < count; ++i) {
        pthread_join(threads[i], NULL);
        total += sums[i];
    }
    printf("%llu\n", (unsigned long long)total);
    return 0;
}
