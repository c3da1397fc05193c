// glibc's allocator, with the flaw that the variable FLAW names.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void* __libc_malloc(size_t size);
void* __libc_realloc(void* block, size_t size);

static int has(const char* flaw) {
    const char* chosen = getenv("FLAW");
    return chosen != NULL && strcmp(chosen, flaw) == 0;
}

void* malloc(size_t size) {
    static _Alignas(16) char only[4096];
    if (has("crash")) abort();
    while (has("hang")) pause();
    if (has("refusal")) return NULL;
    if (has("overlap")) return only;
    return (char*)__libc_malloc(size + 1) + has("misalignment");
}

void* calloc(size_t count, size_t size) {
    return memset(__libc_malloc(count * size), has("dirt"), count * size);
}

void* realloc(void* block, size_t size) {
    return has("loss") ? calloc(1, size) : __libc_realloc(block, size);
}
