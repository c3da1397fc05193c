// Preloaded into a program: gets in the way of glibc's main heap. BREAK is "moved" to take some of the break
// for itself, or "blocked" to map a page above it.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((constructor)) static void obstruct(void) {
    free(malloc(50000));
    if (strcmp(getenv("BREAK"), "moved") == 0) {
        memset(sbrk(100008), 0x31, 100008);
    } else {
        mmap(sbrk(0) + 2 * getpagesize(), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
             -1, 0);
    }
}
