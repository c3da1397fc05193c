/* Echoes its arguments, from a thread with an awkward name. */
#include <sys/prctl.h>

#include "program.h"

static void* work(void* unused) {
    prctl(PR_SET_NAME, "a\n\"'\xff");
    touch(5003);
    return unused;
}

int main(int argc, char** argv) {
    pthread_join(start(work, NULL), NULL);
    for (int i = 1; i < argc; ++i) puts(argv[i]);
}
