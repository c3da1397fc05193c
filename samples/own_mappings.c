// Verdict: outside-malloc. The program keeps its data in mappings of its own, as a garbage collector
// does, and only their small descriptors come from malloc.
#include <sys/mman.h>

#include "sample.h"

enum { kSegmentSize = 1 << 20 };

typedef struct Segment {
    struct Segment* previous;
    void* memory;
} Segment;

int main(int argc, char** argv) {
    const size_t count = argument((Arguments){argc, argv, "[MEBIBYTES]"}, 1, 64);
    Segment* newest = NULL;
    for (size_t i = 0; i < count; ++i) {
        void* memory = mmap(NULL, kSegmentSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(must(memory == MAP_FAILED ? NULL : memory), 'm', kSegmentSize);
        Segment* segment = must(malloc(sizeof *segment));
        *segment = (Segment){newest, memory};
        newest = segment;
    }
    printf("%zu segments mapped\n", count);
    return 0;
}
