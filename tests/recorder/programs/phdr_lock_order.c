/* Correct by itself; it hangs if malloc ever waits for the loader's lock. */
#include <link.h>

#include "plugins.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int visit(struct dl_phdr_info* info, size_t size, void* data) {
    touch(5003);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    return 1;
}

static void* iterate(void* unused) {
    for (int i = 0; i < 2000; ++i) dl_iterate_phdr(visit, NULL);
    return unused;
}

static void* hold(void* unused) {
    for (int i = 0; i < 2000; ++i) {
        pthread_mutex_lock(&mutex);
        touch(5005);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(int argc, char** argv) {
    const pthread_t threads[] = {start(iterate, NULL), start(hold, NULL)};
    for (int i = 0; i < 100; ++i) {
        void* plugin = dlopen(argv[argc - 1], RTLD_NOW);
        free(entry_of(plugin)(5007));
        dlclose(plugin);
    }
    for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
}
