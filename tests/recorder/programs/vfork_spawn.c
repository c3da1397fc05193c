/* Starts children in each way that borrows the parent's memory. One has an empty environment. */
#include <spawn.h>

#include "program.h"

static int run_by_vfork(const char* program) {
    const pid_t child = vfork();
    if (child == 0) {
        execl(program, program, "child", NULL);
        _exit(8);
    }
    return status_of(child);
}

int main(int argc, char** argv) {
    if (argc > 1) {
        touch(5005);
        return 7;
    }
    atomic_int stop = 0;
    const pthread_t thread = start(churn, &stop);
    CHECK(run_by_vfork(argv[0]) == 7);
    CHECK(run_by_vfork("/no/such/program") == 8);
    pid_t child = 0;
    CHECK(posix_spawn(&child, argv[0], NULL, NULL, (char*[]){argv[0], "child", NULL}, (char*[]){NULL}) == 0);
    CHECK(status_of(child) == 7);
    char command[4200];
    snprintf(command, sizeof command, "'%s' child", argv[0]);
    CHECK(WEXITSTATUS(system(command)) == 7);
    CHECK(WEXITSTATUS(pclose(popen(command, "r"))) == 7);
    touch(5003);
    stop = 1;
    pthread_join(thread, NULL);
}
