// Verdict: healthy. A table of fixed size whose entries are replaced at random, over and over.
#include "sample.h"

__attribute__((noinline)) static void* new_entry(size_t size) {
    return memset(must(malloc(size)), 'e', size);
}

int main(int argc, char** argv) {
    const Arguments arguments = {argc, argv, "[ENTRIES [ROUNDS]]"};
    const size_t entries = argument(arguments, 1, 60000);
    const size_t rounds = argument(arguments, 2, 10);
    void** table = must(calloc(entries, sizeof *table));
    uint64_t seed = 1;
    for (size_t i = 0; i < entries * (rounds + 1); ++i) {
        const size_t slot = i < entries ? i : randomBetween(&seed, 0, entries - 1);
        free(table[slot]);
        table[slot] = new_entry(randomBetween(&seed, 200, 800));
    }
    printf("%zu entries replaced\n", entries * rounds);
    return 0;
}
