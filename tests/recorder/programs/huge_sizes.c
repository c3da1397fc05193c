/* Requests that cannot be met, and one untouched block of 5 GiB. */
#include <malloc.h>

#include "program.h"

static void show(void* block) {
    printf("%d %d\n", block != NULL, block != NULL ? 0 : errno);
    errno = 0;
}

int main(void) {
    volatile size_t most = SIZE_MAX;
    void* kept = malloc(5003);
    void* aligned = NULL;
    show(malloc(most));
    show(malloc(most / 2 + 1));
    show(calloc(most / 2, 4));
    show(realloc(kept, most - 8));
    show(reallocarray(kept, most / 2, 4));
    show(reallocarray(kept, most, 1));
    show(memalign(most, 8));
    printf("%d %d\n", posix_memalign(&aligned, 24, 8), posix_memalign(&aligned, 64, most));
    show(malloc((size_t)5 << 30));
    free(kept);
}
