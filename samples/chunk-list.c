// The pattern of swiss-cheese.h, on a deliberately naive allocator: a list of chunks, searched from its
// head for one with a free block. It also shows all that an allocator needs in order to be recorded:
// one HEAPSCAPE_RECORD after each allocation and one before each free.
#include <heapscape/probe.h>
#include <sys/mman.h>

#include "swiss-cheese.h"

typedef struct Chunk {
    struct Chunk* next;
    struct Slot* vacant;
} Chunk;

typedef struct Slot {
    Chunk* home;
    struct Slot* nextVacant;
    Record record;
} Slot;

static size_t chunkBytes;
static Chunk* chunks;

static Chunk* makeChunk(void) {
    Chunk* chunk = mmap(NULL, chunkBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED) return NULL;
    Slot* slots = (Slot*)(chunk + 1);
    for (size_t i = 0; i < (chunkBytes - sizeof *chunk) / sizeof *slots; ++i) {
        slots[i].home = chunk;
        slots[i].nextVacant = chunk->vacant;
        chunk->vacant = &slots[i];
    }
    return chunk;
}

static void* allocate(size_t size) {
    Chunk** link = &chunks;
    while (*link != NULL && (*link)->vacant == NULL) link = &(*link)->next;
    if (*link == NULL && (*link = makeChunk()) == NULL) return NULL;
    Slot* slot = (*link)->vacant;
    (*link)->vacant = slot->nextVacant;
    HEAPSCAPE_RECORD("chunk-list", NULL, size, &slot->record);
    return &slot->record;
}

static void release(void* block) {
    HEAPSCAPE_RECORD("chunk-list", block, 0, NULL);
    Slot* slot = (Slot*)((char*)block - offsetof(Slot, record));
    slot->nextVacant = slot->home->vacant;
    slot->home->vacant = slot;
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[CHUNK_KIB [ROUNDS [BLOCKS_EACH [PRINT_EVERY]]]]"};
    chunkBytes = 1024 * argument(arguments, 1, 72);
    makeCheese((Heap){allocate, release}, argument(arguments, 2, 20), argument(arguments, 3, 10000),
               argument(arguments, 4, 5));
    return 0;
}
