// Ends with known amounts of live bytes, holes, retained pages and memory of its own, and prints them.
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#include "resident.h"

enum { kMiB = 1 << 20, kSize = 1016, kBlocks = 16384, kOwn = 80 * kMiB };

static char* sparse[kBlocks];
static char* burst[2 * kBlocks];

static char* filled(void) {
    return memset(malloc(kSize), 1, kSize);
}

int main(void) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const long atStart = anonymousBytes();
    memset(mmap(NULL, kOwn, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, kOwn);
    for (int i = 0; i < kBlocks; ++i) sparse[i] = filled();
    for (int i = 0; i < 2 * kBlocks; ++i) burst[i] = filled();
    for (int i = 0; i < kBlocks; ++i) filled();

    for (int i = 0; i < 2 * kBlocks; ++i) free(burst[i]);
    long kept = 0;
    for (int i = 0; i < kBlocks; ++i) {
        const uintptr_t offset = (uintptr_t)sparse[i] % page;
        if (offset >= 1024 && offset < 2048) {  // one block on each page, clear of its edges
            ++kept;
        } else {
            free(sparse[i]);
        }
    }
    printf("{\"total\": %ld, \"live\": %ld, \"holes\": %ld, \"retained\": %ld, \"outside_malloc\": %ld}\n",
           anonymousBytes(), (kBlocks + kept) * kSize, (kBlocks - kept) * 1024, 2L * kBlocks * 1024,
           kOwn + atStart + (long)(sizeof sparse + sizeof burst));
    return 0;
}
