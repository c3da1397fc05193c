/* Linked with jemalloc, and uses its own interface both directly and through dlsym. */
#include <dlfcn.h>

#include "program.h"

void* mallocx(size_t size, int flags);
void* rallocx(void* block, size_t size, int flags);
size_t xallocx(void* block, size_t size, size_t extra, int flags);
void sdallocx(void* block, size_t size, int flags);
int mallctl(const char* name, void* old, size_t* old_size, void* value, size_t size);

int main(void) {
    void* block = rallocx(mallocx(5003, 6), 50005, 0);
    CHECK(xallocx(block, 50007, 0, 0) >= 50007);
    sdallocx(block, 50007, 0);
    free(((void* (*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx"))(5009, 0));
    ssize_t decay = 1234;
    mallctl("arenas.dirty_decay_ms", NULL, NULL, &decay, sizeof decay);
}
