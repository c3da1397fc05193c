// usage: listed_heap LIST BLOCKS [busy]
// Churns a heap from several threads, of which one ends and each frees blocks of the others. Then it writes
// the address and usable size of every block that it still holds to LIST, says "ready", and waits. With
// "busy", the threads go on allocating other blocks.
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kThreads = 4, kBusyBlocks = 64 };

struct Held {
    void* address;
    size_t usable;
};

static struct Held* held;
static size_t count;
static int isBusy;
static pthread_barrier_t step;

static uint64_t nextRandom(uint64_t* state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

static void* anyBlock(uint64_t* state, size_t index) {
    const uint64_t kind = index < 40000 ? nextRandom(state) % 4000 : 4000;
    const size_t most = kind == 0 ? 6 << 20 : kind < 8 ? 300000 : kind < 80 ? 30000 : kind < 400 ? 2000 : 160;
    const size_t size = index == 1 ? 40 << 20 : 1 + nextRandom(state) % most;
    void* block = kind % 50 == 7 ? memalign(64 << nextRandom(state) % 7, size) : malloc(size);
    memset(block, 'x', size < 64 ? size : 64);
    return block;
}

static void* work(void* argument) {
    const size_t self = (size_t)argument;
    uint64_t state = self + 1;
    for (size_t i = self; i < count; i += kThreads) held[i].address = anyBlock(&state, i);
    pthread_barrier_wait(&step);
    // Its own blocks in the first half, and its neighbour's in the second.
    for (size_t i = 2; i < count; ++i) {
        if ((i + (i >= count / 2)) % kThreads != self || nextRandom(&state) % 3 != 0) continue;
        free(held[i].address);
        held[i].address = nextRandom(&state) % 4 == 0 ? anyBlock(&state, i) : NULL;
    }
    pthread_barrier_wait(&step);
    if (self <= 1) return NULL;
    for (void* passing[kBusyBlocks] = {0}; isBusy;) {
        const size_t i = nextRandom(&state) % kBusyBlocks;
        free(passing[i]);
        passing[i] = anyBlock(&state, 2);
    }
    for (;;) pause();
}

int main(int argc, char** argv) {
    count = strtoul(argv[2], NULL, 10);
    isBusy = argc > 3 && strcmp(argv[3], "busy") == 0;
    const int list = open(argv[1], O_RDWR | O_CREAT | O_TRUNC, 0600);
    ftruncate(list, count * sizeof *held);
    held = mmap(NULL, count * sizeof *held, PROT_READ | PROT_WRITE, MAP_SHARED, list, 0);
    pthread_barrier_init(&step, NULL, kThreads);
    pthread_t threads[kThreads];
    for (size_t i = 1; i < kThreads; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
    work(NULL);
    pthread_join(threads[1], NULL);
    for (size_t i = 0; i < count; ++i)
        held[i].usable = held[i].address ? malloc_usable_size(held[i].address) : 0;
    munmap(held, count * sizeof *held);
    write(1, "ready\n", 6);
    for (;;) pause();
}
