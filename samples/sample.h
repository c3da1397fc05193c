// What the samples share: arguments, repeatable random numbers, threads, and giving up.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int count;
    char** words;
    const char* usage;
} Arguments;

// The positive number at that position, counted from 1, or the fallback if there are fewer.
static inline size_t argument(Arguments arguments, int position, size_t fallback) {
    if (position >= arguments.count) return fallback;
    char* end = NULL;
    const long long value = strtoll(arguments.words[position], &end, 10);
    if (*end != '\0' || value <= 0) {
        fprintf(stderr, "usage: %s %s\n", arguments.words[0], arguments.usage);
        exit(2);
    }
    return (size_t)value;
}

static inline void* must(void* block) {
    if (block == NULL) {
        fputs("out of memory\n", stderr);
        exit(1);
    }
    return block;
}

// From least to most, both included.
static inline size_t randomBetween(uint64_t* state, size_t least, size_t most) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return least + (size_t)(((*state >> 32) * (most - least + 1)) >> 32);
}

// Runs work(0) to work(count - 1), each on its own thread, and waits for them.
static inline void runThreads(size_t count, void* (*work)(void* number)) {
    pthread_t* threads = must(calloc(count, sizeof *threads));
    for (size_t i = 0; i < count; ++i) {
        if (pthread_create(&threads[i], NULL, work, (void*)i) != 0) {
            fputs("cannot start a thread\n", stderr);
            exit(1);
        }
    }
    for (size_t i = 0; i < count; ++i) pthread_join(threads[i], NULL);
    free(threads);
}
