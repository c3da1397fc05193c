/* spin_for MILLISECONDS: makes up to eight million small calls a second for that long, and never rests. */
#include <time.h>

#include "program.h"

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char** argv) {
    const long began = microseconds();
    for (long pairs = 0, spent = 0; spent < 1000 * atol(argv[1]); spent = microseconds() - began) {
        for (int i = 0; i < 64 && pairs < 4 * spent; ++i) touch(16 + pairs++ % 100);
    }
}
