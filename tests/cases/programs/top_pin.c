// Runs a query that makes 150 MiB of rows, notes one small statistic, and frees the rows. "fixed" then trims.
// Cause: the one block from note_statistic lies at the top of the heap, so glibc cannot shrink it.
// A right report says: retention, a trim returns nearly all, and note_statistic holds the top.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scale.h"

enum { ROWS = 100000 * SCALE };
void* volatile rows[ROWS];
void* volatile settings[50];
void* volatile statistic;

static void load_settings(void) {
    for (int i = 0; i < 50; i++) settings[i] = memset(malloc(20000), 1, 20000);
}

static void note_statistic(void) {
    statistic = memset(malloc(64), 3, 64);
}

int main(int argc, char** argv) {
    load_settings();
    for (int i = 0; i < ROWS; i++) rows[i] = memset(malloc(1500), 2, 1500);
    note_statistic();
    for (int i = 0; i < ROWS; i++) free(rows[i]);
    if (argc > 1) malloc_trim(0);
    sleep(2);
}
