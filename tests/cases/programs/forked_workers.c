// Loads 100 MiB of objects and forks four workers, whose collector writes a mark into every object. "fixed"
// only reads. Cause: copy-on-write gives every worker a private copy, so the tree takes five times the data.
// A right report tells shared pages from copied ones, and so differs between the two runs.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scale.h"

enum { OBJECTS = 100000 * SCALE, WORKERS = 4 };
static volatile char* objects[OBJECTS];

static void collect(int fixed) {
    for (int i = 0; i < OBJECTS; i++)
        if (objects[i][0] && !fixed) objects[i][1] = 2;
}

int main(int argc, char** argv) {
    for (int i = 0; i < OBJECTS; i++) objects[i] = memset(malloc(1000), 1, 1000);
    for (int worker = 0; worker < WORKERS; worker++) {
        if (fork()) continue;
        collect(argc > 1);
        for (int request = 0; request < 200; request++) {
            void* volatile reply = malloc(500);
            usleep(10000);
            free(reply);
        }
        exit(0);
    }
    while (wait(NULL) > 0) {
    }
}
