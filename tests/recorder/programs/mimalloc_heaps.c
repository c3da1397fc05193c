/* Opens a mimalloc that has no malloc, and uses its first-class heaps. */
#include <dlfcn.h>

#include "program.h"

#define CALL(name, ...) ((void* (*)())dlsym(library, "mi_" #name))(__VA_ARGS__)

int main(int argc, char** argv) {
    void* library = dlopen(argv[1], RTLD_NOW);
    CHECK(library != NULL);
    CALL(free_size, CALL(malloc_aligned, 6007L, 8L), 6007L);
    CALL(free, CALL(strdup, "seventeen letters"));

    void* kept = CALL(heap_new);
    void* block = CALL(heap_calloc, kept, 1L, 6011L);
    CALL(heap_recalloc_aligned_at, kept, block, 1L, 60013L, 64L, 0L);
    CALL(heap_delete, kept);

    void* doomed = CALL(heap_new);
    for (int i = 0; i < 100; ++i) CALL(heap_malloc, doomed, 6029L);
    for (int i = 0; i < 100; ++i) CALL(heap_malloc_aligned, doomed, 37L, 512L);
    CALL(free, CALL(heap_malloc, doomed, 6037L));
    CALL(heap_destroy, doomed);
}
