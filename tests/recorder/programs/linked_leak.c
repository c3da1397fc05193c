/* Is linked with jemalloc's static library. It loses a block for each request, and prints its own count of
 * the bytes that it asked for, and of those that it got. */
#include <jemalloc/jemalloc.h>

#include "program.h"

static size_t asked, got;

static void remember(size_t size, size_t alignment) {
    memset(alignment != 0 ? aligned_alloc(alignment, size) : malloc(size), 1, size); /* the leak */
    asked += size;
    got += nallocx(size, alignment != 0 ? MALLOCX_ALIGN(alignment) : 0);
}

int main(void) {
    uint32_t seed = 1;
    for (int request = 0; request < 20000; ++request) {
        touch(100 + next_random(&seed) % 1000);
        const size_t size = 1 + next_random(&seed) % (request % 50 == 0 ? 40000 : 3000);
        remember(size, request % 7 == 0 ? 16 << next_random(&seed) % 11 : 0);
        if (request % 20 == 0) usleep(1000);
    }
    char line[64];
    return write(1, line, snprintf(line, sizeof line, "%zu %zu\n", asked, got)) < 0;
}
