/* errno must survive every call, under a fast timer, through a first call and a full ring. */
#include <signal.h>
#include <sys/time.h>

#include "program.h"

static void ignore(int number) {
    (void)number;
}

static void* work(void* unused) {
    for (int i = 0; i < 100000; ++i) {
        errno = 4242;
        free(realloc(malloc(24), 100));
        CHECK(errno == 4242);
    }
    return unused;
}

int main(int argc, char** argv) {
    CHECK(errno == 0);
    wait_for(argv[argc - 1]);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    pthread_join(start(work, NULL), NULL);
    work(NULL);
}
