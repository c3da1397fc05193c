/* Leaves children that do nothing until their parent has exited, or has exec'ed. `_Fork` runs no handlers, so
 * it forces the order that a busy machine can give any fork. */
#include <fcntl.h>

#include "program.h"

static int is_late_child(const int parent_life[2]) {
    if (_Fork() != 0) return 0;
    char nothing;
    close(parent_life[1]);
    CHECK(read(parent_life[0], &nothing, 1) == 0);
    usleep(200000); /* for the collector to finish with the parent */
    return 1;
}

int main(int argc, char** argv) {
    CHECK(argc == 2);
    if (strcmp(argv[1], "leaf") == 0) {
        touch(5005);
        return 0;
    }
    int life[2];
    CHECK(pipe2(life, O_CLOEXEC) == 0);
    void* inherited = malloc(5001);
    if (is_late_child(life)) {
        touch(5003);
    } else if (is_late_child(life) || strcmp(argv[1], "exec") == 0) {
        CHECK(execl(argv[0], argv[0], "leaf", NULL) == 0);
    }
    free(inherited);
}
