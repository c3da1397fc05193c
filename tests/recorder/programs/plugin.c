/* Built twice, with NAME set to two names of the same length. */

#include "program.h"

static __thread char touched[200];

__attribute__((noinline)) static void* NAME(size_t size) {
    volatile char padding[PADDING];
    padding[0] = touched[0]++;
    void* block = malloc(size);
    touched[1] = padding[0];
    return block;
}

void* plugin_entry(size_t size) {
    void* block = NAME(size);
    ++touched[2];
    return block;
}
