// Six pool threads each do one job of 20 MiB, free it, and wait for more until the process ends.
// Cause: jemalloc purges an arena only while it is called, or when its last thread exits. These threads do
// neither. A right replay on jemalloc ends near the real 123 MiB, and no arena is called abandoned. On a busy
// machine, and always under `taskset -c 0`, the process's end is recorded as each thread's exit, and the
// replay then ends at 5 MiB.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scale.h"

enum { THREADS = 6, ITEMS = 20000 * SCALE };
void* volatile items[THREADS][ITEMS];

static void* worker(void* arg) {
    for (int i = 0; i < ITEMS; i++) items[(long)arg][i] = memset(malloc(1000), 1, 1000);
    for (int i = 0; i < ITEMS; i++) free(items[(long)arg][i]);
    pause();
    return NULL;
}

int main(void) {
    pthread_t thread;
    for (long t = 0; t < THREADS; t++) pthread_create(&thread, NULL, worker, (void*)t);
    sleep(4);
}
