#include <stdlib.h>
#include <sys/mman.h>

void run(void) {
    free(realloc(malloc(6007), 6011));
    mmap(NULL, 37 << 12, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}
