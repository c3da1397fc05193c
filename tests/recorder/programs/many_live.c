/* many_live COUNT: keeps that many small blocks live, and replaces them at random. */
#include "program.h"

int main(int argc, char** argv) {
    const uint32_t count = (uint32_t)atoi(argv[argc - 1]);
    void** blocks = calloc(count, sizeof *blocks);
    uint32_t seed = 1;
    for (uint32_t i = 0; i < 4 * count; ++i) {
        void** slot = &blocks[i < count ? i : next_random(&seed) % count];
        free(*slot);
        *slot = malloc(16);
    }
}
