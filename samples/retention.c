// Verdict: retention. A burst of work is freed completely, but the allocator keeps the pages: glibc
// because one later block lies above them, and others until their next purge.
#include "sample.h"

enum { kRowSize = 3000 };

__attribute__((noinline)) static void* result_row(void) {
    return memset(must(malloc(kRowSize)), 'r', kRowSize);
}

int main(int argc, char** argv) {
    const size_t count = argument((Arguments){argc, argv, "[ROWS]"}, 1, 20000);
    void** rows = must(calloc(count, sizeof *rows));
    for (size_t i = 0; i < count; ++i) rows[i] = result_row();
    const void* summary = result_row();
    for (size_t i = 0; i < count; ++i) free(rows[i]);
    printf("%zu rows summed up as '%c'\n", count, *(const char*)summary);
    return 0;
}
