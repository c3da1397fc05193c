/* Prints its handlers and mask, then collects signals that it sends to its own process. */
#include <signal.h>

#include "program.h"

int main(void) {
    sigset_t set;
    sigprocmask(SIG_BLOCK, NULL, &set);
    for (int number = 1; number < 32; ++number) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf("%d%d ", sigismember(&set, number), action.sa_handler == SIG_DFL);
    }
    const int numbers[] = {SIGTERM, SIGINT, SIGUSR1};
    for (int i = 0; i < 3; ++i) sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (int i = 0; i < 300; ++i) {
        int received = 0;
        touch(5003);
        kill(getpid(), numbers[i % 3]);
        CHECK(sigwait(&set, &received) == 0 && received == numbers[i % 3]);
    }
}
