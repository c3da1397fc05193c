/* Starts a child in a network namespace of its own, in each way that the C library has. Each allocates, and
   so does the program that it then becomes. */
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "program.h"

enum { kFlags = CLONE_NEWUSER | CLONE_NEWNET };

static int become(void* self) {
    const int lowestDescriptor = dup(0);
    free(malloc(5003));
    execl(self, self, "again", NULL);
    return lowestDescriptor;
}

int main(int argc, char** argv) {
    static char stack[1 << 20];
    if (argc > 1) {
        free(malloc(5005));
        printf("next descriptor %d\n", dup(0));
        return 0;
    }
    pid_t child = fork();
    if (child == 0) _exit(unshare(kFlags) == 0 ? become(argv[0]) : 1);
    CHECK(status_of(child) == 0);
    child = syscall(SYS_clone, kFlags | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) _exit(become(argv[0]));
    CHECK(status_of(child) == 0);
    CHECK(status_of(clone(become, stack + sizeof stack, kFlags | SIGCHLD, argv[0])) == 0);
    printf("next descriptor %d\n", dup(0));
    return 0;
}
