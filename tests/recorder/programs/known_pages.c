/* Writes every other page of a mapping and frees some lazily. */
#include <sys/mman.h>

#include "program.h"

int main(int argc, char** argv) {
    const size_t page = sysconf(_SC_PAGESIZE);
    volatile char* pages =
        mmap(NULL, 2048 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void*)pages, 2048 * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < 2048; i += 2) pages[i * page] = 1;
    CHECK(madvise((void*)pages, 1024 * page, MADV_FREE) == 0);
    touch(5003);
    dprintf(1, "%zu\n", (size_t)pages);
    if (argc > 1) wait_for(argv[1]);
}
