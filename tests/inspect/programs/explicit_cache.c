// usage: explicit_cache LIBJEMALLOC
// Holds 900 blocks of 3,584 bytes, and frees 100 more into a cache of its own and into its thread's. Prints
// the bytes that jemalloc says it has in caches, and waits.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
    void* library = dlopen(argv[1], RTLD_NOW);
    int (*control)(const char*, void*, size_t*, void*, size_t) = dlsym(library, "mallctl");
    void* (*allocate)(size_t, int) = dlsym(library, "mallocx");
    void (*release)(void*, int) = dlsym(library, "dallocx");
    unsigned cache = 0;
    size_t size = sizeof cache;
    control("tcache.create", &cache, &size, NULL, 0);
    const int inOwnCache = (cache + 2) << 8;
    static void* blocks[1000];
    for (int i = 0; i < 1000; ++i) blocks[i] = allocate(3584, inOwnCache);
    for (int i = 0; i < 100; ++i) release(blocks[i], i % 2 ? inOwnCache : 0);

    uint64_t epoch = 1;
    size_t cached = 0;
    size = sizeof cached;
    control("epoch", NULL, NULL, &epoch, sizeof epoch);
    control("stats.arenas.4096.tcache_bytes", &cached, &size, NULL, 0);
    char text[32];
    write(1, text, snprintf(text, sizeof text, "%zu\n", cached));
    for (;;) pause();
}
