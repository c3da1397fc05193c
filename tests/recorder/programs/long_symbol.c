/* Allocates from a function whose name has 100 KB, under 5,000 frames. */

#include "program.h"

#define TEN(text) text text text text text text text text text text

void deep(int depth) __asm__("_Z100000" TEN(TEN(TEN(TEN("abcdefghij")))) "i");

void deep(int depth) {
    if (depth == 0) {
        free(malloc(5003));
    } else {
        deep(depth - 1);
    }
}

int main(void) {
    for (int i = 0; i < 5; ++i, usleep(10000)) deep(5000);
}
