/* Purging fails on locked pages, and calloc must still give zeros. */
#include <malloc.h>
#include <sys/mman.h>

#include "program.h"

enum { kBlocks = 40, kSize = 16 << 12 };

int main(void) {
    char* blocks[kBlocks];
    for (int i = 0; i < kBlocks; ++i) {
        blocks[i] = memset(valloc(kSize), 0xab, kSize);
        CHECK(mlock(blocks[i], kSize) == 0);
    }
    CHECK(madvise(blocks[0], kSize, MADV_DONTNEED) == -1 && errno == EINVAL);
    printf("%zu\n", (size_t)blocks[kBlocks / 2]);
    touch(5003);
    for (int i = 0; i < kBlocks; ++i) free(blocks[i]);
    malloc_trim(0);
    for (int i = 0; i < kBlocks; ++i) {
        const char* block = calloc(1, kSize);
        CHECK(block[0] == 0 && memcmp(block, block + 1, kSize - 1) == 0);
    }
}
