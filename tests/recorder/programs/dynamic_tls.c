/* Threads load, use and unload libraries with thread-local data, which the loader takes from malloc. */
#include "plugins.h"

static char** paths;

static void* work(void* first) {
    for (size_t i = 0; i < 100; ++i) {
        void* plugin = dlopen(paths[((size_t)first + i) % 100], RTLD_NOW);
        free(entry_of(plugin)(5003));
        if (i % 2 == 0) dlclose(plugin);
    }
    return NULL;
}

int main(int argc, char** argv) {
    CHECK(argc == 101);
    paths = argv + 1;
    pthread_t threads[3];
    for (size_t i = 0; i < 3; ++i) threads[i] = start(work, (void*)(i * 34));
    for (size_t i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}
