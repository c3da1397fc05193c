// usage: staged TROUBLE
// Gets into one state, says "ready", and waits. With "growing" it goes on to keep a further 10 MB a second.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { kBlocks = 100000, kSize = 600 };

static void* volatile kept[8 * kBlocks];
static size_t keptCount;
static pthread_barrier_t done;

static void* filled(size_t size) {
    return memset(malloc(size), 1, size);
}

static void keep(size_t count, size_t size) {
    while (count-- != 0) kept[keptCount++] = filled(size);
}

static void freeAllBut(size_t every) {
    for (size_t i = 0; i + 1 < keptCount; ++i) {
        if (i % every != 0) free(kept[i]), kept[i] = NULL;
    }
}

static void* peakAndWait(void* argument) {
    void* blocks[2000];
    for (size_t i = 0; i < 2000; ++i) blocks[i] = filled(8000);
    kept[(size_t)argument] = filled(8000);
    for (size_t i = 0; i < 2000; ++i) free(blocks[i]);
    pthread_barrier_wait(&done);
    for (;;) pause();
}

static void onTrim(int number) {
    malloc_trim(0);
    write(1, "trimmed\n", 8);
}

int main(int argc, char** argv) {
    const char* trouble = argv[1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, onTrim);
    if (strcmp(trouble, "realigned") == 0) {
        for (size_t i = 0; i < 4; ++i)
            kept[i] = realloc(memalign(64 << 2 * i, 1 << 20), i == 0 ? 300000 : 12 << 20);
    } else if (strcmp(trouble, "arenas") != 0)
        keep(kBlocks, kSize);
    if (strcmp(trouble, "holes") == 0) freeAllBut(6);
    if (strcmp(trouble, "top") == 0) freeAllBut(kBlocks);
    if (strcmp(trouble, "corrupt") == 0) ((uint64_t*)kept[kBlocks / 2])[-1] = 0x4141414141414141;
    if (strcmp(trouble, "uninherited") == 0)
        madvise((void*)((uintptr_t)kept[100] & -4096), 1 << 20, MADV_DONTFORK);
    if (strcmp(trouble, "mappings") == 0)
        memset(mmap(NULL, 200 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
               200 << 20);
    if (strcmp(trouble, "arenas") == 0) {
        pthread_barrier_init(&done, NULL, 5);
        for (size_t i = 0; i < 4; ++i) pthread_create(&(pthread_t){0}, NULL, peakAndWait, (void*)i);
        pthread_barrier_wait(&done);
    }
    if (strcmp(trouble, "workers") == 0) {
        int written[2];
        pipe(written);
        for (int worker = 0; worker < 2; ++worker) {
            if (fork() != 0) continue;
            for (size_t i = 0; i < kBlocks; ++i) ++*(char*)kept[i];
            write(written[1], "", 1);
            for (;;) pause();
        }
        for (int worker = 0; worker < 2; ++worker) read(written[0], &(char){0}, 1);
    }
    if (strcmp(trouble, "protected") == 0) {
        void* table = mmap(NULL, 100 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(memset(table, 1, 100 << 20), (void*)kept, sizeof kept);
        memset((void*)kept, 0, sizeof kept);
        mprotect(table, 100 << 20, PROT_NONE);
    }
    for (size_t i = 0; strcmp(trouble, "untouched") == 0 && i < 8; ++i)
        kept[keptCount] = malloc(10 << 20), kept[keptCount] = NULL;
    if (strcmp(trouble, "headless") == 0) {
        pthread_barrier_init(&done, NULL, 1);
        pthread_create(&(pthread_t){0}, NULL, peakAndWait, (void*)keptCount);
    }
    write(1, "ready\n", 6);
    if (strcmp(trouble, "headless") == 0) pthread_exit(NULL);
    while (strcmp(trouble, "growing") == 0 && keptCount < kBlocks + 40000) {
        keep(50, 2000);
        usleep(10000);
    }
    for (int round = 0; strcmp(trouble, "rewriting") == 0; ++round) {
        for (size_t i = 0; i < kBlocks; ++i) *(char*)kept[i] = round;
    }
    for (;;) pause();
}
