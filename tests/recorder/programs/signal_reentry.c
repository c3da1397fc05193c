/* A timer's handler allocates, wherever the thread is. Prints how often it ran. */
#include <signal.h>
#include <sys/time.h>

#include "program.h"

static atomic_int handled;

static void handle(int number) {
    (void)number;
    handled += malloc(13) != NULL;
}

int main(void) {
    signal(SIGALRM, handle);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int i = 0; i < 200000; ++i) free(calloc(1, 11));
    while (handled == 0) pause();
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", handled);
}
