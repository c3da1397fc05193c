/* Keeps one mapping, and makes and drops others in a tight loop. */
#include <sys/mman.h>

#include "program.h"

static void* map(size_t pages) {
    return mmap(NULL, pages * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void keep(void) {
    munmap(map(1001), PAGE_BYTES);
}

int main(int argc, char** argv) {
    keep();
    uint32_t seed = 1;
    for (int i = atoi(argv[1]); i > 0; --i) {
        const size_t pages = 1 + next_random(&seed) % 500;
        CHECK(munmap(map(pages), pages * PAGE_BYTES) == 0);
        touch(next_random(&seed) % 5000);
    }
}
