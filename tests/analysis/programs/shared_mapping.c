// Holds 64 MiB in a shared mapping, which the kernel does not count as anonymous.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(void) {
    const size_t size = 64 << 20;
    void* shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return 1;
    memset(shared, 1, size);
    free(malloc(1));
    return 0;
}
