// The observer of the instrumented builds, which passes everything to the recorder's probe. This folder
// is the only part of allocator/ that knows another. Include common/observer.h rather than this.
#pragma once

#include "allocator/common/blocks.h"
#include "allocator/common/observer.h"
#include "recorder/probe/probe.h"

namespace heapscape::allocator::observer {

using Resizing = probe::Resizing;
using Site = probe::CallSite;
#define HS_SITE() HEAPSCAPE_CALL_SITE()

static_assert(raw(Call::Aligned) == raw(Op::Aligned) && raw(Call::DeleteArray) == raw(Op::DeleteArray));

inline ArenaId idOf(const Arena& arena) {
    return static_cast<ArenaId>(arena.index);
}

HS_INLINE probe::Allocation describe(Call call, const void* block, size_t size, size_t alignment) {
    const auto op = static_cast<Op>(call);
    if (block == nullptr) return {op, block, size, 0, ArenaId::None, alignment};
    const SizeClass sizeClass = isInKnownSpan(block) ? classOfBlock(block) : SizeClass::None;
    const size_t usable = sizeClass != SizeClass::None ? sizeClasses.size(sizeClass) : usableSize(block);
    return {op, block, size, usable, idOf(arenaOfBlock(block)), alignment};
}

HS_INLINE void allocated(Call call, const void* block, size_t size, size_t alignment, const Site& site) {
    probe::allocated(describe(call, block, size, alignment), site);
}
HS_INLINE void releasing(Call call, const void* block) {
    if (block != nullptr) probe::releasing(static_cast<Op>(call), block);
}
HS_INLINE Resizing resizing(const void* block) {
    return probe::resizing(block, usableSize(block));
}
HS_INLINE void resized(Resizing from, const void* to, size_t size, size_t alignment, const Site& site) {
    probe::resized(from, describe(Call::Realloc, to, size, alignment), site);
}

inline void mapped(const Arena* arena, const void* start, size_t size) {
    probe::note(NoteKind::Map, arena != nullptr ? idOf(*arena) : ArenaId::None, start, size);
}
inline void unmapped(const Arena* arena, const void* start, size_t size) {
    probe::note(NoteKind::Unmap, arena != nullptr ? idOf(*arena) : ArenaId::None, start, size);
}
inline void purged(const Arena& arena, const void* start, size_t size) {
    probe::note(NoteKind::Purge, idOf(arena), start, size);
}
inline void slabMade(const Arena& arena, const void* start, size_t size, size_t blockSize) {
    probe::note(NoteKind::SlabMade, idOf(arena), start, size, blockSize);
}
inline void slabFreed(const Arena& arena, const void* start, size_t size) {
    probe::note(NoteKind::SlabFreed, idOf(arena), start, size);
}

void trimmed(size_t pad);
void tuned(int parameter, int setting);
void controlled(const char* name, const void* written, size_t length);

}  // namespace heapscape::allocator::observer
