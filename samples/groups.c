// Cycles of groups, in the manner of sh6bench. Each group is a random number of blocks of one random
// size. Most groups go at the end of their cycle and some are held for several, so the heap swells and
// shrinks all the time: hard on an allocator that hurries to give pages back.
#include "sample.h"

enum { kGroupsPerCycle = 400, kLargestGroup = 100, kCyclesHeld = 8 };

typedef struct Block {
    struct Block* next;
} Block;

static Block* addGroup(Block* list, size_t count, size_t size) {
    while (count-- > 0) {
        Block* block = must(malloc(size));
        block->next = list;
        list = block;
    }
    return list;
}

static void freeAll(Block** list) {
    while (*list != NULL) {
        Block* block = *list;
        *list = block->next;
        free(block);
    }
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[CYCLES [LARGEST_SIZE]]"};
    const size_t cycles = argument(arguments, 1, 500);
    const size_t largest = argument(arguments, 2, 1000);
    Block* expiring[kCyclesHeld] = {0};
    uint64_t seed = 1;
    size_t blocks = 0;
    for (size_t cycle = 0; cycle < cycles; ++cycle) {
        for (size_t group = 0; group < kGroupsPerCycle; ++group) {
            const size_t held =
                randomBetween(&seed, 1, 10) == 1 ? randomBetween(&seed, 1, kCyclesHeld - 1) : 0;
            const size_t count = randomBetween(&seed, 1, kLargestGroup);
            const size_t size = randomBetween(&seed, 1, largest);
            Block** list = &expiring[(cycle + held) % kCyclesHeld];
            *list = addGroup(*list, count, size < sizeof(Block) ? sizeof(Block) : size);
            blocks += count;
        }
        freeAll(&expiring[cycle % kCyclesHeld]);
    }
    for (size_t i = 0; i < kCyclesHeld; ++i) freeAll(&expiring[i]);
    printf("%zu blocks in %zu cycles\n", blocks, cycles);
    return 0;
}
