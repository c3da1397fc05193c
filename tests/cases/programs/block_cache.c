// Eight threads take turns to fill one bounded 48 MiB block cache, and so free each other's blocks.
// Cause: the cache moves from arena to arena, and a few hot blocks stay behind in each.
// A right report says: retention or fragmentation across arenas, with remote frees; and ranks trim, fewer
// arenas and jemalloc.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scale.h"

enum { THREADS = 8, SLOTS = 3000 * SCALE, TURNS = 24 };
static sem_t turn[THREADS], done;
static void* cache[SLOTS];
static unsigned seed = 1;

static void read_block(int slot) {
    size_t size = 4096 + rand_r(&seed) % 24576;
    free(cache[slot]);
    cache[slot] = memset(malloc(size), 1, size);
}

static void* reader(void* arg) {
    for (;;) {
        sem_wait(&turn[(long)arg]);
        for (int i = 0; i < SLOTS * 2; i++) read_block(rand_r(&seed) % SLOTS);
        sem_post(&done);
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    for (long t = 0; t < THREADS; t++) pthread_create(&thread, NULL, reader, (void*)t);
    for (int i = 0; i < TURNS; i++) {
        sem_post(&turn[i % THREADS]);
        sem_wait(&done);
        usleep(50000);
    }
    usleep(500000);
}
