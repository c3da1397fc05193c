/* Counts one queued signal until another comes, and exits with the count. */
#include <signal.h>

#include "program.h"

int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigaddset(&set, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    wait_for("/");
    int count = 0;
    while (sigwaitinfo(&set, NULL) == SIGRTMIN) ++count;
    return count;
}
