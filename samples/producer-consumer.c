// One thread allocates messages and another frees them. The consumer's cache only ever fills and the
// producer's only ever empties, so every block must find its way back to where it came from.
#include <semaphore.h>

#include "sample.h"

enum { kBatchSize = 4096, kQueueLength = 8 };

static char* queue[kQueueLength][kBatchSize];
static sem_t filled;
static sem_t vacant;
static size_t batches;
static size_t checksum;

static void produce(void) {
    uint64_t seed = 1;
    for (size_t batch = 0; batch < batches; ++batch) {
        sem_wait(&vacant);
        for (size_t i = 0; i < kBatchSize; ++i) {
            char* message = must(malloc(randomBetween(&seed, 16, 256)));
            message[0] = (char)(i % 100);
            queue[batch % kQueueLength][i] = message;
        }
        sem_post(&filled);
    }
}

static void consume(void) {
    size_t sum = 0;
    for (size_t batch = 0; batch < batches; ++batch) {
        sem_wait(&filled);
        for (size_t i = 0; i < kBatchSize; ++i) {
            char* message = queue[batch % kQueueLength][i];
            sum += (size_t)message[0];
            free(message);
        }
        sem_post(&vacant);
    }
    checksum = sum;
}

static void* work(void* number) {
    (number == NULL ? produce : consume)();
    return NULL;
}

int main(int argc, char** argv) {
    batches = argument((Arguments){argc, argv, "[BATCHES]"}, 1, 1500);
    sem_init(&filled, 0, 0);
    sem_init(&vacant, 0, kQueueLength);
    runThreads(2, work);
    printf("%zu messages, checksum %zu\n", batches * kBatchSize, checksum);
    return 0;
}
