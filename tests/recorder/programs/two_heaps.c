/* Has a prefixed jemalloc linked in, as Rust does, and calls glibc's malloc too, as a C library would. It
 * holds 24 MiB in jemalloc, and leaks 16 MiB in glibc. With an argument it frees jemalloc's instead, and sits
 * idle. */
#include "program.h"

void* _rjem_malloc(size_t);
void _rjem_sdallocx(void*, size_t, int);

static void* table[24 << 10];

static void leak_in_library(void) {
    memset(malloc(1024), 1, 1024);
}

int main(int argc, char** argv) {
    for (int i = 0; i < 24 << 10; ++i) table[i] = memset(_rjem_malloc(1024), 1, 1024);
    if (argc > 1) {
        for (int i = 0; i < 20 << 10; ++i) _rjem_sdallocx(table[i], 1024, 0);
        return sleep(2);
    }
    for (int request = 0; request < 16 << 10; ++request) {
        _rjem_sdallocx(_rjem_malloc(200), 200, 0);
        leak_in_library();
        if (request % 16 == 0) usleep(1000);
    }
}
