/* The first thread exits, and a worker carries on. */
#include "plugins.h"

static pthread_t first;

static void* work(void* path) {
    pthread_join(first, NULL);
    usleep(50000);
    free(entry_of(dlopen(path, RTLD_NOW))(5003));
    memset(malloc(8 << 20), 1, 8 << 20);
    return NULL;
}

int main(int argc, char** argv) {
    first = pthread_self();
    start(work, argv[argc - 1]);
    pthread_exit(NULL);
}
