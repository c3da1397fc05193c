/* Is linked with jemalloc's static library, and makes each kind of call once. Then threads and a forked child
 * go on. */
#include <jemalloc/jemalloc.h>
#include <malloc.h>

#include "program.h"

const char* malloc_conf = "dirty_decay_ms:1234";

int main(void) {
    void* block = NULL;
    free(malloc(5003));
    free(calloc(1, 5009));
    free(realloc(malloc(5011), 50021));
    CHECK(posix_memalign(&block, 256, 5021) == 0);
    free(block);
    free(memalign(512, 5023));
    free(valloc(5039));
    free(reallocarray(malloc(5051), 1, 5059));
    dallocx(mallocx(5077, MALLOCX_ALIGN(128)), 0);
    sdallocx(rallocx(mallocx(5081, MALLOCX_ZERO), 5087, 0), 5087, 0);
    block = malloc(5099);
    CHECK(xallocx(block, 5101, 0, 0) >= 5101);
    free(block);
    free(malloc(4 << 20));
    CHECK(mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0);

    atomic_int stop = 0;
    pthread_t threads[] = {start(churn, &stop), start(churn, &stop)};
    block = malloc(5107);
    usleep(20000);
    const pid_t child = fork();
    if (child == 0) {
        free(block);
        touch(5113);
        _exit(0);
    }
    stop = 1;
    for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
    return status_of(child);
}
