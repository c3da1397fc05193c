/* Allocates on both sides of an exec that fails, then execs itself or the program in $NEXT. */

#include "program.h"

int main(int argc, char** argv) {
    if (argc > 1) {
        touch(5007);
        return 4;
    }
    touch(5003);
    CHECK(execl("/no/such/program", "x", NULL) == -1 && errno == ENOENT);
    touch(5005);
    execlp(getenv("NEXT") != NULL ? getenv("NEXT") : argv[0], argv[0], "again", NULL);
}
