/* Prints the address and usable size of blocks that glibc maps apart. With an argument, overruns a block. */
#include <malloc.h>

#include "program.h"

int main(int argc, char** argv) {
    if (argc > 1) free(memset(malloc(10), 1, 12));
    void* blocks[] = {malloc(500003), memalign(1 << 16, 500005), realloc(malloc(500007), 900007)};
    for (int i = 0; i < 3; ++i) printf("%lu %zu\n", (unsigned long)blocks[i], malloc_usable_size(blocks[i]));
    return 0;
}
