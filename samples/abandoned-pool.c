// A pool of threads loads a table at start-up, with much scratch memory between the entries, and exits.
// The main thread then needs as much memory again. An allocator that cannot reuse the pool's arenas
// takes it all afresh, and ends up twice the size.
#include "sample.h"

enum { kThreads = 4, kKeepOneIn = 10 };

static size_t blocksEach;
static pthread_barrier_t loaded;

typedef struct Block {
    struct Block* next;
} Block;

static Block* tables[kThreads + 1];

static void addBlock(Block** list, uint64_t* seed) {
    const size_t size = randomBetween(seed, 32, 400);
    Block* block = memset(must(malloc(size)), 1, size);
    block->next = *list;
    *list = block;
}

static void* load(void* number) {
    uint64_t seed = (uint64_t)number;
    Block* scratch = NULL;
    for (size_t i = 0; i < blocksEach; ++i)
        addBlock(i % kKeepOneIn == 0 ? &tables[(size_t)number] : &scratch, &seed);
    pthread_barrier_wait(&loaded);
    while (scratch != NULL) {
        Block* block = scratch;
        scratch = block->next;
        free(block);
    }
    return NULL;
}

int main(int argc, char** argv) {
    blocksEach = argument((Arguments){argc, argv, "[BLOCKS_PER_THREAD]"}, 1, 100000);
    pthread_barrier_init(&loaded, NULL, kThreads);
    runThreads(kThreads, load);
    uint64_t seed = kThreads;
    const size_t later = kThreads * (blocksEach - blocksEach / kKeepOneIn);
    for (size_t i = 0; i < later; ++i) addBlock(&tables[kThreads], &seed);
    printf("%zu blocks loaded by the pool, %zu added later\n", kThreads * blocksEach / kKeepOneIn, later);
    return 0;
}
