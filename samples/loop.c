// Threads that allocate and free in a loop, as in Lever and Boreham's first benchmark. They share
// nothing, so with a CPU each, any slowdown from one thread to several is the allocator's.
#include <sched.h>

#include "sample.h"

static size_t rounds;
static size_t size;
static cpu_set_t allowed;

static void pinTo(size_t number) {
    size_t skipped = number % (size_t)CPU_COUNT(&allowed);
    size_t cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || skipped-- > 0) ++cpu;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
}

static void* work(void* number) {
    if (CPU_COUNT(&allowed) > 0) pinTo((size_t)number);
    for (size_t round = 0; round < rounds; ++round) {
        char* block = must(malloc(size));
        block[0] = 1;
        free(block);
    }
    return NULL;
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[THREADS [ROUNDS_EACH [SIZE]]]"};
    const size_t threads = argument(arguments, 1, 2);
    rounds = argument(arguments, 2, 40000000);
    size = argument(arguments, 3, 512);
    sched_getaffinity(0, sizeof allowed, &allowed);
    runThreads(threads, work);
    printf("%zu threads, %zu rounds each\n", threads, rounds);
    return 0;
}
