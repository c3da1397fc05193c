/* native_names PREFIX: mixes an allocator's own names for malloc and free with the standard ones. */
#include <dlfcn.h>

#include "program.h"

static void* find(const char* prefix, const char* name) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    return dlsym(RTLD_DEFAULT, symbol);
}

int main(int argc, char** argv) {
    const char* prefix = argv[argc - 1];
    free(((void* (*)(size_t))find(prefix, "malloc"))(5003));
    ((void (*)(void*))find(prefix, "free"))(
        ((void* (*)(void*, size_t))find(prefix, "realloc"))(malloc(5005), 50007));
}
