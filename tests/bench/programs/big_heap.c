// usage: big_heap MILLIONS
// Holds so many blocks, of 107 bytes on average with their headers, in chains that hang from one table. It
// says "ready", and then keeps time: on SIGUSR1 it prints the longest that it has stood still since the last,
// in ms.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct Entry {
    struct Entry* next;
    char text[];
};

static struct Entry** volatile table;
static volatile sig_atomic_t isAsked;

static void onAsked(int number) {
    isAsked = number;
}

static double milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

int main(int argc, char** argv) {
    const size_t count = (size_t)(strtod(argc > 1 ? argv[1] : "1", NULL) * 1e6);
    const size_t chains = count / 8;
    unsigned seed = 1;
    table = calloc(chains, sizeof(struct Entry*));
    for (size_t i = 0; i < count; ++i) {
        const size_t length = 16 + (size_t)rand_r(&seed) % 136;
        struct Entry* entry = malloc(sizeof *entry + length);
        memset(entry->text, 'a', length - 1);
        entry->text[length - 1] = 0;
        struct Entry** chain = &table[(size_t)rand_r(&seed) % chains];
        entry->next = *chain;
        *chain = entry;
    }
    signal(SIGUSR1, onAsked);
    puts("ready");
    fflush(stdout);
    for (double last = milliseconds(), longest = 0;; usleep(500)) {
        const double now = milliseconds();
        if (now - last > longest) longest = now - last;
        last = now;
        if (!isAsked) continue;
        printf("%.1f\n", longest);
        fflush(stdout);
        longest = isAsked = 0;
    }
}
