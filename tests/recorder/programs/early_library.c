/* Its constructor runs before the recorder's, and its destructor after. */

#include "program.h"

void* early_blocks[2];
static void* late_block;

static void* allocate(void* unused) {
    early_blocks[1] = calloc(1, 5005);
    return unused;
}

__attribute__((constructor)) static void begin(void) {
    early_blocks[0] = malloc(5003);
    late_block = malloc(5011);
    pthread_join(start(allocate, NULL), NULL);
}

__attribute__((destructor)) static void end(void) {
    free(late_block);
}
