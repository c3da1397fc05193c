/* Threads that check their blocks and their vector registers, come and go, and fork, until step 1. Between
 * that and step 2, the main thread makes two million calls. */
#include "attach_steps.h"

static atomic_int stop;

static void* check_blocks(void* unused) {
    uint32_t seed = (uint32_t)gettid();
    unsigned char* kept[64] = {0};
    size_t sizes[64] = {0};
    double sum = 0;
    for (int round = 1; round <= 20000; ++round) {
        const uint32_t i = next_random(&seed) % 64;
        CHECK(sizes[i] == 0 || (kept[i][0] == i && kept[i][sizes[i] - 1] == i));
        free(kept[i]);
        sizes[i] = 1 + next_random(&seed) % (round % 100 == 0 ? 300000 : 500);
        kept[i] = malloc(sizes[i]);
        kept[i][0] = kept[i][sizes[i] - 1] = i;
        CHECK((sum += 0.5) == round / 2.0);
        if (round % 200 == 0) usleep(1000);
    }
    for (int i = 0; i < 64; ++i) free(kept[i]);
    return NULL;
}

static void* keep_busy(void* unused) {
    while (!stop) {
        pthread_join(start(check_blocks, NULL), NULL);
        const pid_t child = fork();
        if (child == 0) _exit(malloc(100) == NULL);
        CHECK(status_of(child) == 0);
    }
    return NULL;
}

int main(int count, char** words) {
    const int busy = atoi(words[2]);
    pthread_t threads[8];
    for (int i = 0; i < busy; ++i) threads[i] = start(keep_busy, NULL);
    await_step(words[1], 1);
    stop = 1;
    for (int i = 0; i < busy; ++i) pthread_join(threads[i], NULL);
    for (int i = 0; i < 1000000; ++i) touch(24);
    await_step(words[1], 2);
}
