/* Leaves children that do nothing until their parent has gone and a file exists. `_Fork` runs no handlers, so
 * it forces the order that a busy machine can give any fork.
 * Arguments: the parent's end (exit, exec or kill), the file, and what the second child execs. */
#include <signal.h>

#include "program.h"

int main(int argc, char** argv) {
    CHECK(argc == 4);
    void* inherited = malloc(5001);
    if (_Fork() == 0) {
        wait_for(argv[2]);
        touch(5003);
        free(inherited);
    } else if (_Fork() == 0) {
        wait_for(argv[2]);
        execve(argv[3], (char*[]){argv[3], NULL}, (char*[]){NULL});
    } else if (strcmp(argv[1], "exec") == 0) {
        execlp("true", "true", NULL);
    } else if (strcmp(argv[1], "kill") == 0) {
        raise(SIGKILL);
    }
}
