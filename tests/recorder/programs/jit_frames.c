#include "generated_code.h"

int main(void) {
    free(malloc_from_generated_code(5003, (void*)0x1234567));
    free(malloc_from_generated_code(5003, mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}
