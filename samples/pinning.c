// Verdict: fragmentation. While a large document is parsed, one node in a hundred leaves a small symbol
// behind. The nodes are then freed, but a symbol lies on nearly every page. A dictionary with ten times
// the symbols' bytes is packed tightly and does no harm, yet a profile of live bytes would blame it.
// Every block comes through one wrapper, as in most real programs.
//
// With the argument "fixed", the symbols come from chunks of their own, and the pages can go back.
#include "sample.h"

enum { kSymbols = 5000, kNodesPerSymbol = 99, kSmall = 32, kWords = 6250, kWordSize = 256, kChunk = 65536 };

#define SITE __attribute__((noinline)) static

SITE void* obtain(size_t size) {
    return memset(must(malloc(size)), 1, size);
}

SITE void* dictionary_word(void) {
    return obtain(kWordSize);
}

SITE void* parse_node(void* previous) {
    void** node = obtain(kSmall);
    *node = previous;
    return node;
}

SITE void* intern_symbol(void) {
    return obtain(kSmall);
}

SITE void* intern_symbol_apart(void) {
    static char* chunk;
    static size_t left;
    if (left == 0) chunk = obtain(left = kChunk);
    return chunk + (left -= kSmall);
}

int main(int argc, char** argv) {
    const int fixed = argc == 2 && strcmp(argv[1], "fixed") == 0;
    if (argc > 1 && !fixed) {
        fprintf(stderr, "usage: %s [fixed]\n", argv[0]);
        return 2;
    }
    for (size_t i = 0; i < kWords; ++i) dictionary_word();
    void* nodes = NULL;
    for (size_t i = 0; i < kSymbols; ++i) {
        for (size_t j = 0; j < kNodesPerSymbol; ++j) nodes = parse_node(nodes);
        fixed ? intern_symbol_apart() : intern_symbol();
    }
    while (nodes != NULL) {
        void* next = *(void**)nodes;
        free(nodes);
        nodes = next;
    }
    printf("%d symbols interned\n", kSymbols);
    return 0;
}
