/* Allocates under random chains of awkward frames, and prints what backtrace() sees each time:
 * the size, then the program's own return addresses as offsets. */
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>

#include "program.h"

extern char __executable_start, etext;
static uint32_t seed = 7;
static size_t next_size = 100001;
static int remaining;
static volatile int sink;

static void descend(void);

__attribute__((noinline)) static void leaf(void) {
    void* frames[256];
    const int count = backtrace(frames, 256);
    void* block = malloc(next_size);
    printf("%zu", next_size++);
    for (int i = 1; i < count; ++i) {
        if ((char*)frames[i] > &__executable_start && (char*)frames[i] < &etext)
            printf(" %td", (char*)frames[i] - &__executable_start);
    }
    puts("");
    free(block);
}

__attribute__((noinline)) static void plain(void) {
    descend();
    ++sink;
}

__attribute__((noinline)) static void variable(void) {
    volatile char* room = alloca(16 + next_random(&seed) % 3 * 16);
    room[0] = 1;
    descend();
    sink += room[0];
}

/* Over-aligned and of variable size, which takes an expression to unwind. */
__attribute__((noinline)) static void realigned(int size) {
    _Alignas(64) volatile char fixed[64];
    volatile char room[size];
    room[0] = fixed[0] = 1;
    descend();
    sink += room[0] + fixed[0];
}

static int compare(const void* a, const void* b) {
    descend();
    return a < b;
}

static void handle(int number) {
    descend();
    sink += number;
}

__attribute__((noinline)) static void descend(void) {
    const uint32_t choice = next_random(&seed) % 40;
    if (remaining-- <= 0) {
        /* Twice, so that the second stack shares its outer frames with the first. */
        leaf();
        leaf();
    } else if (choice == 0) {
        raise(SIGUSR1);
    } else if (choice == 1) {
        realigned(1 + sink % 2);
    } else if (choice < 5) {
        qsort((int[]){1, 2}, 2, sizeof(int), compare);
    } else if (choice < 20) {
        variable();
    } else {
        plain();
    }
    ++sink;
}

static void* work(void* unused) {
    for (int round = 0; round < 1500; ++round) {
        /* Lets the collector publish rules, so that both ways of unwinding are tried. */
        if (round % 100 == 10) usleep(10000);
        remaining = (int)(next_random(&seed) % 12);
        descend();
    }
    return unused;
}

int main(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_NODEFER}, NULL);
    work(NULL);
    pthread_join(start(work, NULL), NULL);
}
