/* Has its allocator linked in. */

#include "program.h"

static _Alignas(16) char heap[1 << 20];
static size_t used;

void* malloc(size_t size) {
    used += (size + 15) / 16 * 16 + 16;
    return heap + sizeof heap - used;
}
void* calloc(size_t count, size_t size) {
    return malloc(count * size);
}
void* realloc(void* old, size_t size) {
    return old == NULL ? malloc(size) : NULL;
}
void free(void* block) {
    (void)block;
}

int main(void) {
    touch(5003);
}
