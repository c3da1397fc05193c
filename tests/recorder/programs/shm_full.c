/* Starts threads when the address space has no room left for another ring. */
#include <sys/resource.h>

#include "program.h"

static _Alignas(4096) char stacks[4][128 << 10];
static pthread_barrier_t barrier;
static void* blocks[4];

static void* work(void* block) {
    free(block);
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    pthread_barrier_init(&barrier, NULL, 4);
    for (int i = 0; i < 4; ++i) blocks[i] = malloc(5003);
    size_t pages = 0;
    CHECK(fscanf(fopen("/proc/self/statm", "r"), "%zu", &pages) == 1);
    const rlim_t limit = pages * sysconf(_SC_PAGESIZE) + (300 << 10);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    for (int i = 0; i < 4; ++i) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks[i], sizeof stacks[i]);
        CHECK(pthread_create(&threads[i], &attributes, work, blocks[i]) == 0);
    }
    for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}
