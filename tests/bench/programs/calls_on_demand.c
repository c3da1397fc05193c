// At each SIGUSR1, prints the nanoseconds that a malloc or a free takes: the median of short bursts, with
// rests in between, so that no ring fills and another process's turn on the processor spoils only a few.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { kSlots = 256, kPairs = 10000, kBursts = 201 };

static void* volatile slots[kSlots];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int byValue(const void* one, const void* other) {
    return (*(const double*)one > *(const double*)other) - (*(const double*)one < *(const double*)other);
}

int main(void) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    printf("%d\n", getpid());
    for (int number = 0; fflush(stdout) == 0 && sigwait(&wanted, &number) == 0;) {
        double times[kBursts];
        for (int burst = 0; burst < kBursts; ++burst) {
            usleep(3000);
            const double start = now();
            for (size_t i = 0; i < kPairs; ++i) {
                free(slots[i % kSlots]);
                slots[i % kSlots] = malloc(16 + i % kSlots);
            }
            times[burst] = (now() - start) / (2 * kPairs);
        }
        qsort(times, kBursts, sizeof *times, byValue);
        printf("%.2f\n", times[kBursts / 2]);
    }
}
