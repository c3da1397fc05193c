/* A data file takes descriptor 2; the test then kills the collector. */
#include <fcntl.h>

#include "program.h"

int main(int argc, char** argv) {
    CHECK(argc == 3 && close(2) == 0 && fcntl(2, F_GETFD) == -1);
    CHECK(open(argv[1], O_WRONLY | O_CREAT, 0600) == 2);
    wait_for(argv[2]);
    for (int i = 0; i < 500000; ++i) touch(24);
    CHECK(write(2, "data", 4) == 4);
}
