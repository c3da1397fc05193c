// The pattern of swiss-cheese.h, on malloc.
#include "swiss-cheese.h"

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[ROUNDS [BLOCKS_EACH [PRINT_EVERY]]]"};
    makeCheese((Heap){malloc, free}, argument(arguments, 1, 40), argument(arguments, 2, 20000),
               argument(arguments, 3, SIZE_MAX));
    return 0;
}
