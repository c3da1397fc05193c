/* Daemonises, drops its privileges and every descriptor, and works on after its parent has gone. */
#include <fcntl.h>

#include "generated_code.h"

static void* work(void* unused) {
    touch(5005);
    return unused;
}

int main(int argc, char** argv) {
    CHECK(argc == 3);
    const pid_t first = getpid();
    if (fork() != 0) return 0;
    setsid();
    if (fork() != 0) _exit(0);
    while (kill(first, 0) == 0) usleep(1000);
    close_range(3, ~0U, 0);
    const int input = open(argv[1], O_RDONLY);
    const int output = open(argv[2], O_WRONLY | O_CREAT, 0600);
    CHECK(getuid() != 0 || setuid(65534) == 0);
    free(malloc_from_generated_code(5003, NULL));
    pthread_join(start(work, NULL), NULL);
    const pid_t worker = fork();
    if (worker == 0) _exit(malloc(5007) == NULL);
    CHECK(status_of(worker) == 0);
    dprintf(output, "%d %d %ld\n", input, output, (long)lseek(input, 0, SEEK_CUR));
}
