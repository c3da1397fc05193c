/* Forks while other threads allocate. Each child frees a block that it inherited. */

#include "program.h"

int main(void) {
    atomic_int stop = 0;
    pthread_t threads[8];
    for (int i = 0; i < 8; ++i) threads[i] = start(churn, &stop);
    void* inherited = malloc(5003);
    for (int i = 0; i < 500; ++i) {
        const pid_t child = fork();
        if (child == 0) {
            touch(5005);
            free(inherited);
            _exit(3);
        }
        CHECK(status_of(child) == 3);
    }
    stop = 1;
    for (int i = 0; i < 8; ++i) pthread_join(threads[i], NULL);
}
