/* Forks without running the fork handlers. Given a program, each child execs that instead of allocating. */
#include <sys/syscall.h>

#include "program.h"

#ifndef SYS_fork
#define SYS_fork SYS_clone
#endif

int main(int argc, char** argv) {
    void* inherited = malloc(5003);
    for (int way = 0; way < 2; ++way) {
        const pid_t child = way == 0 ? _Fork() : (pid_t)syscall(SYS_fork, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            if (argc > 1) CHECK(execv(argv[1], argv + 1) == 0);
            touch(5005);
            free(inherited);
            _exit(3);
        }
        CHECK(status_of(child) == (argc > 1 ? 0 : 3));
    }
    free(inherited);
}
