// Prints how many instructions a malloc and its free take together, as a median. A virtual
// machine has no counters, so the processor is made to trap after each instruction.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

enum { kBlocks = 400000, kPairs = 1001, kTrapFlag = 0x100 };

static volatile long steps;
static void* volatile blocks[kBlocks];
static long counts[kPairs];

static void step(int signal) {
    (void)signal;
    ++steps;
}

static int byValue(const void* one, const void* other) {
    return (int)(*(const long*)one - *(const long*)other);
}

int main(void) {
    const struct sigaction action = {.sa_handler = step};
    sigaction(SIGTRAP, &action, NULL);
    for (int i = 0; i < kBlocks; ++i) blocks[i] = malloc(200);
    for (int pair = 0; pair < kPairs; ++pair) {
        void* volatile* slot = &blocks[pair * (kBlocks / kPairs)];
        steps = 0;
        __writeeflags(__readeflags() | kTrapFlag);
        free(*slot);
        *slot = malloc(200);
        __writeeflags(__readeflags() & ~(unsigned long long)kTrapFlag);
        counts[pair] = steps;
    }
    qsort(counts, kPairs, sizeof *counts, byValue);
    printf("%ld", counts[kPairs / 2]);
    return 0;
}
