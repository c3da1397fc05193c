/* mixed_calls CALLS: random calls of all sizes, each printed as "OLD SIZE NEW". Half way it forks, and only
 * the child goes on. It makes no other call. */
#include "program.h"

enum { kSlots = 4000 };

static void* slots[kSlots];
static char buffer[1 << 16];

static size_t some_size(uint32_t* seed) {
    const uint32_t kind = next_random(seed) % 20;
    return next_random(seed) % (kind == 0 ? 300000 : kind < 6 ? 20000 : 500) + 1;
}

int main(int argc, char** argv) {
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    const long calls = atol(argv[1]);
    uint32_t seed = 1;
    for (long call = 0; call < calls; ++call) {
        if (call == calls / 2) {
            fflush(stdout);
            const pid_t child = fork();
            if (child != 0) return status_of(child);
        }
        void** slot = &slots[next_random(&seed) % kSlots];
        void* const old = *slot;
        const uint32_t choice = next_random(&seed) % 20;
        size_t size = some_size(&seed);
        void* made = NULL;
        if (old == NULL) {
            *slot = made = choice < 2 ? calloc(1, size) : malloc(size);
        } else if (choice == 0) {
            CHECK(realloc(old, size = SIZE_MAX / 2) == NULL);
        } else if (choice < 8) {
            *slot = made = realloc(old, size);
        } else {
            free(old);
            *slot = NULL;
            size = 0;
        }
        printf("%zu %zu %zu\n", (size_t)old, size, (size_t)made);
    }
}
