/* Is linked with jemalloc's static library. With an argument it loads that library and calls it. */
#include <dlfcn.h>

#include "program.h"

int main(int argc, char** argv) {
    touch(5003);
#ifdef INLINED
    /* What is left of a call of malloc whose fast path has been inlined. */
    extern void* je_malloc_default(size_t);
    free(je_malloc_default(5009));
#endif
    if (argc > 1) ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "run"))();
}
