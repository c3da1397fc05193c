// Copies a name for every request with strdup, and never frees it. Run on mimalloc 2.1.4 or later, which has
// its own strdup. Cause: a plain leak of 190 MiB. A right report says growth, and names remember_name. With
// `fixed`, each name replaces the last.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scale.h"

char* volatile last;

static void remember_name(const char* name) {
    last = strdup(name);
}

int main(int argc, char** argv) {
    static char name[1000];
    memset(name, 'x', sizeof name - 1);
    for (int request = 0; request < 200000 * SCALE; request++) {
        if (argc > 1) free(last);
        remember_name(name);
        if (request % 2000 == 0) usleep(5000);
    }
    usleep(200000);
}
