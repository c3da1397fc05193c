// The child frees the blocks that its parent made, and makes larger ones.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kBlocks = 4000 };

static void* blocks[kBlocks];

int main(void) {
    for (int i = 0; i < kBlocks; ++i) blocks[i] = memset(malloc(1000), 1, 1000);
    if (fork() != 0) return wait(NULL) < 0;
    for (int i = 0; i < kBlocks; i += 2) free(blocks[i]);
    for (int i = 0; i < kBlocks; i += 2) blocks[i] = memset(malloc(3000), 1, 3000);
    return 0;
}
