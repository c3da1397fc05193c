/* Prints where a fixed sequence of blocks lies, and the next free descriptor. */
#include <malloc.h>

#include "program.h"

int main(void) {
    static char* blocks[3000];
    uint32_t seed = 1;
    const char* first = malloc(1);
    size_t digest = (size_t)first % 4096;
    for (int i = 0; i < 30000; ++i) {
        char** slot = &blocks[next_random(&seed) % 3000];
        free(*slot);
        *slot = malloc(next_random(&seed) % 700);
        digest = digest * 31 + (size_t)(*slot - first);
    }
    const struct mallinfo totals = mallinfo();
    printf("%zx %d %d %d\n", digest, totals.arena, totals.uordblks, dup(0));
}
