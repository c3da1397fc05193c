/* Takes over blocks that were made before main, and even before the environment was set. */

#include "program.h"

extern void* early_blocks[2];
static void* earliest;

static void first_of_all(void) {
    earliest = malloc(5001);
}
__attribute__((section(".preinit_array"), used)) static void (*hook)(void) = first_of_all;

int main(void) {
    free(realloc(early_blocks[0], 5007));
    free(early_blocks[1]);
    free(earliest);
}
