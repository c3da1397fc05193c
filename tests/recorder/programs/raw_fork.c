/* Forks without running the fork handlers. */
#include <sys/syscall.h>

#include "program.h"

int main(void) {
    void* inherited = malloc(5003);
    for (int way = 0; way < 2; ++way) {
        const pid_t child = way == 0 ? _Fork() : (pid_t)syscall(SYS_fork);
        if (child == 0) {
            touch(5005);
            free(inherited);
            _exit(3);
        }
        CHECK(status_of(child) == 3);
    }
    free(inherited);
}
