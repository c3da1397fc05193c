/* Grows by small blocks, with a huge one now and then, which jemalloc serves from an arena of its own. */
#include "program.h"

int main(void) {
    for (int i = 0; i < 40000; ++i) {
        CHECK(malloc(1000) != NULL);
        if (i % 100 == 0) touch(9 << 20);
    }
}
