/* Starts itself with an empty environment through glibc 2.39's pidfd_spawn, or as a program would without
 * that. */
#include <dlfcn.h>
#include <spawn.h>

#include "program.h"

int main(int argc, char** argv) {
    free(malloc(5003));
    if (argc > 1) return 0;
    char* arguments[] = {argv[0], "child", NULL};
    char* none[] = {NULL};
    int (*spawn)(int*, const char*, void*, void*, char**, char**) = dlsym(RTLD_DEFAULT, "pidfd_spawn");
    int child = 0;
    const int result = spawn != NULL ? spawn(&child, argv[0], NULL, NULL, arguments, none) : ENOSYS;
    CHECK(result == 0 ||
          (result == ENOSYS && posix_spawn(&child, argv[0], NULL, NULL, arguments, none) == 0));
    CHECK(wait(NULL) > 0);
    return 0;
}
