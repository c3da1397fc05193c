/* Has a prefixed jemalloc linked in, as an extension module that is written in Rust does. */
#include <stddef.h>

void* _rjem_malloc(size_t);
void _rjem_free(void*);

static void* early;

__attribute__((constructor)) static void prepare(void) {
    early = _rjem_malloc(6007);
}

void run(void) {
    _rjem_free(early);
    _rjem_malloc(6011);
}
