/* Allocates through an inlined function, and says whether it can see jemalloc's interface. */
#include <dlfcn.h>
#include <malloc.h>

#include "program.h"

__attribute__((always_inline)) static inline void* inlined_helper(void) {
    return malloc(5003); /* the test looks for this line */
}

__attribute__((noinline)) static void outer_function(void) {
    free(inlined_helper());
}

int main(void) {
    outer_function();
    printf("mallctl %d, unrelated %d\n", dlsym(RTLD_DEFAULT, "mallctl") != NULL,
           dlsym(RTLD_DEFAULT, "plugin_entry") != NULL);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
    malloc_trim(4096);
}
