/* Lets any allocator or pool report to Heapscape, and any program name moments on the time line.
 *
 * There is nothing to link. Each macro tests a weak symbol that exists only under `heapscape record`,
 * and does not evaluate its arguments otherwise. Compile as position-independent code (the default of
 * current distributions): elsewhere the linker fixes weak symbols at null.
 *
 * A record is BSD's utrace triple, as if the call were r = realloc(p, s):
 *
 *     allocation   HEAPSCAPE_RECORD("nodes", NULL, size, block)     after the block is obtained
 *     free         HEAPSCAPE_RECORD("nodes", block, 0, NULL)        before it can be handed out again
 *     resize       HEAPSCAPE_RECORD("nodes", old, size, block)      between those two points
 *
 * Each name, of up to 32 bytes, is a heap of its own in the trace, so a pool may lie inside a block from
 * malloc. All calls are thread-safe, use no heap and leave errno alone.
 */
#ifndef HEAPSCAPE_PROBE_H
#define HEAPSCAPE_PROBE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEAPSCAPE_NO_ARENA 0xffffU

__attribute__((weak, visibility("default"))) void heapscape_record(const char* pool, unsigned arena,
                                                                   const void* p, size_t s, const void* r);
__attribute__((weak, visibility("default"))) void heapscape_mark(const char* name);

/* For a pool with arenas, which are numbered from 0 to 65534. */
#define HEAPSCAPE_RECORD_IN_ARENA(pool, arena, p, s, r) \
    (heapscape_record ? heapscape_record((pool), (arena), (p), (s), (r)) : (void)0)
#define HEAPSCAPE_RECORD(pool, p, s, r) HEAPSCAPE_RECORD_IN_ARENA(pool, HEAPSCAPE_NO_ARENA, p, s, r)
/* The name may have up to 1024 bytes. */
#define HEAPSCAPE_MARK(name) (heapscape_mark ? heapscape_mark(name) : (void)0)

#ifdef __cplusplus
}
#endif

#endif
