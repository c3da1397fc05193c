/* thread_churn SHORT TOGETHER: many threads one after another, then many at once. */

#include "program.h"

static pthread_barrier_t barrier;

static void* work(void* together) {
    touch(5003);
    if (together != NULL) pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int argc, char** argv) {
    static pthread_t threads[2000];
    CHECK(argc == 3);
    for (int i = atoi(argv[1]); i > 0; --i) pthread_join(start(work, NULL), NULL);
    const int together = atoi(argv[2]);
    pthread_barrier_init(&barrier, NULL, together);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    for (int i = 0; i < together; ++i) CHECK(pthread_create(&threads[i], &attributes, work, &barrier) == 0);
    for (int i = 0; i < together; ++i) pthread_join(threads[i], NULL);
}
