// The demo: a little server whose four threads each treat the heap differently, and so leave four
// different arenas.
//
//   sessions  waves of logins; one in forty is remembered for good, and pins the pages of the rest
//   cache     fills, then evicts at random while its entries grow, which thins out the old size classes
//   batches   builds a batch and frees all of it: a healthy sawtooth
//   log       grows by small records that nobody frees, and by an index that it reallocates
//
// The threads keep in step, so the picture is much the same on every run.
#include <unistd.h>

#include "sample.h"

enum { kSteps = 600, kStepMicroseconds = 1500, kWorkers = 4 };

#define SITE __attribute__((noinline)) static

static uint64_t seeds[kWorkers] = {1, 2, 3, 4};

enum { kLoginsPerStep = 500, kWaveSteps = 150, kLoginSteps = 100, kWaveSize = kLoginsPerStep * kLoginSteps };
static void* sessions[kWaveSize];
static void* remembered[kSteps * kLoginsPerStep];
static size_t rememberedCount;

SITE void* open_session(size_t size) {
    return memset(must(malloc(size)), 's', size);
}

SITE void* remember_session(size_t size) {
    return memset(must(malloc(size)), 'r', size);
}

// Each wave's sessions are larger than the last's, so they do not fit its holes.
SITE void serve_sessions(size_t step) {
    const size_t phase = step % kWaveSteps;
    const size_t size = 160 + 96 * (step / kWaveSteps);
    if (phase < kLoginSteps) {
        for (size_t i = phase * kLoginsPerStep; i < (phase + 1) * kLoginsPerStep; ++i) {
            sessions[i] = open_session(size);
            if (randomBetween(&seeds[0], 1, 40) == 1) remembered[rememberedCount++] = remember_session(size);
        }
        return;
    }
    const size_t logouts = kWaveSize / (kWaveSteps - kLoginSteps);
    for (size_t i = (phase - kLoginSteps) * logouts; i < (phase - kLoginSteps + 1) * logouts; ++i) {
        free(sessions[i * 7919 % kWaveSize]);  // a prime stride visits each once, in scattered order
    }
}

enum { kCacheSlots = 12000, kStoresPerStep = 100 };
static void* cache[kCacheSlots];

SITE void* cache_entry(size_t size) {
    return memset(must(malloc(size)), 'c', size);
}

SITE void serve_cache(size_t step) {
    for (size_t i = step * kStoresPerStep; i < (step + 1) * kStoresPerStep; ++i) {
        const size_t slot = i < kCacheSlots ? i : randomBetween(&seeds[1], 0, kCacheSlots - 1);
        free(cache[slot]);
        cache[slot] = cache_entry(600 + 300 * (step / 200) + randomBetween(&seeds[1], 0, 100));
    }
}

enum { kRowsPerStep = 300, kBatchSteps = 60, kBuildSteps = 48, kBatchSize = kRowsPerStep * kBuildSteps };
static void* batch[kBatchSize];

SITE void* batch_row(size_t size) {
    return memset(must(malloc(size)), 'b', size);
}

SITE void serve_batches(size_t step) {
    const size_t phase = step % kBatchSteps;
    if (phase < kBuildSteps) {
        for (size_t i = 0; i < kRowsPerStep; ++i)
            batch[phase * kRowsPerStep + i] = batch_row(randomBetween(&seeds[2], 400, 900));
        return;
    }
    const size_t rows = kBatchSize / (kBatchSteps - kBuildSteps);
    for (size_t i = 0; i < rows; ++i) free(batch[(kBatchSteps - 1 - phase) * rows + i]);
}

enum { kRecordsPerStep = 100 };
static void** logIndex;

SITE void* log_record(size_t size) {
    return memset(must(malloc(size)), 'l', size);
}

SITE void serve_log(size_t step) {
    logIndex = must(realloc(logIndex, (step + 1) * kRecordsPerStep * sizeof *logIndex));
    for (size_t i = 0; i < kRecordsPerStep; ++i)
        logIndex[step * kRecordsPerStep + i] = log_record(randomBetween(&seeds[3], 40, 120));
}

static const struct {
    const char* name;
    void (*serve)(size_t step);
} kRoles[kWorkers] = {
    {"sessions", serve_sessions}, {"cache", serve_cache}, {"batches", serve_batches}, {"log", serve_log}};

static pthread_barrier_t inStep;

static void* work(void* number) {
    const size_t role = (size_t)number;
    pthread_setname_np(pthread_self(), kRoles[role].name);
    // The first step is taken in turn, so that each role gets the same arena on every run.
    for (size_t turn = 0; turn < kWorkers; ++turn) {
        if (turn == role) kRoles[role].serve(0);
        pthread_barrier_wait(&inStep);
    }
    for (size_t step = 1; step < kSteps; ++step) {
        kRoles[role].serve(step);
        usleep(kStepMicroseconds);
        pthread_barrier_wait(&inStep);
    }
    return NULL;
}

int main(void) {
    pthread_barrier_init(&inStep, NULL, kWorkers);
    runThreads(kWorkers, work);
    printf("%zu sessions remembered, %d entries cached, %d records logged\n", rememberedCount, kCacheSlots,
           kSteps * kRecordsPerStep);
    return 0;
}
