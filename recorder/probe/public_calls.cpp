// The functions behind the public header.

#include <heapscape/probe.h>

#include "recorder/probe/probe.h"

using namespace heapscape;

void heapscape_record(const char* pool, unsigned arena, const void* p, size_t s, const void* r) {
    if (pool == nullptr || *pool == 0) pool = "pool";
    if (s == 0 && r == nullptr) {
        if (p != nullptr) probe::recordRelease(Op::Free, p, pool);
        return;
    }
    const ArenaId id = arena < HEAPSCAPE_NO_ARENA ? static_cast<ArenaId>(arena) : ArenaId::None;
    probe::recordAllocation(p, {p != nullptr ? Op::Realloc : Op::Malloc, r, s, 0, id}, HEAPSCAPE_CALL_SITE(),
                            pool);
}

void heapscape_mark(const char* name) {
    probe::note(NoteKind::Mark, ArenaId::None, nullptr, 0, 0, name);
}
