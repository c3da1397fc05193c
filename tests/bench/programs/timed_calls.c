/* Prints the processor time of a call, in nanoseconds: the least of many rounds of malloc and free, each
 * short enough for the recorder's ring to hold it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void) {
    enum { kRounds = 100, kPairs = 20000, kLive = 64 };
    static void* volatile blocks[kLive];
    const struct timespec rest = {0, 3000000};
    double least = 1e9;
    for (int round = 0; round < kRounds; ++round) {
        const double start = nanoseconds();
        for (size_t pair = 0; pair < kPairs; ++pair) {
            free(blocks[pair % kLive]);
            blocks[pair % kLive] = malloc(16 + pair % 13 * 24);
        }
        const double each = (nanoseconds() - start) / (2 * kPairs);
        if (each < least) least = each;
        nanosleep(&rest, NULL);
    }
    printf("%.2f\n", least);
}
