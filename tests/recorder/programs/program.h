/* Shared by the small programs that the recorder's tests run. Each gives the calls that its test looks
 * for odd, unique sizes. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition)                                   \
    do {                                                   \
        if (!(condition)) {                                \
            printf("line %d: %s\n", __LINE__, #condition); \
            fflush(stdout);                                \
            _exit(99);                                     \
        }                                                  \
    } while (0)

#define PAGE_BYTES ((size_t)getpagesize())

#if !__GLIBC_PREREQ(2, 34)
#include <signal.h>
#include <sys/syscall.h>
#define _Fork() ((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
#endif

static inline void touch(size_t size) {
    free(malloc(size));
}

static inline pthread_t start(void* (*function)(void*), void* argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static inline int status_of(pid_t child) {
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static inline uint32_t next_random(uint32_t* state) {
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}

/* Says that it is ready, and waits for the test to create the file. */
static inline void wait_for(const char* file) {
    CHECK(write(1, "ready\n", 6) == 6);
    while (access(file, F_OK) != 0) usleep(1000);
}

/* A thread that allocates in bursts until the flag is set. */
static inline void* churn(void* stop) {
    uint32_t seed = (uint32_t)gettid();
    void* kept[16] = {0};
    while (!atomic_load((atomic_int*)stop)) {
        for (int i = 0; i < 16; ++i) kept[i] = realloc(kept[i], 8 * (1 + next_random(&seed) % 300));
        usleep(500);
    }
    for (int i = 0; i < 16; ++i) free(kept[i]);
    return NULL;
}
