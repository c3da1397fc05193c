#include "allocator/common/huge.h"

#include "allocator/common/arenas.h"
#include "allocator/common/spans.h"

namespace heapscape::allocator {
namespace {

void enter(Arena& arena, char* block, size_t size) {
    setSpan(block, {Span::Kind::Huge, arena.index, size});
    arena.hugeBytes.add(size);
}

void withdraw(Arena& arena, char* block, size_t size) {
    setSpan(block, {});
    arena.hugeBytes.subtract(size);
}

}  // namespace

FreshBlock allocateHuge(Arena& arena, size_t size, size_t alignment, bool zero) {
    const size_t mapped = hugeMappingSize(size);
    char* cached = zero || alignment > geometry.spanSize() ? nullptr : arena.hugeCache.take(mapped);
    char* block = cached != nullptr ? cached : mapPages(arena, mapped, alignment);
    if (block != nullptr) enter(arena, block, size);
    return {block, cached == nullptr};
}

void freeHuge(Arena& arena, void* block, size_t size) {
    arena.hugeBytes.subtract(size);
    arena.hugeCache.give(arena, static_cast<char*>(block), hugeMappingSize(size));
}

bool resizeHugeInPlace(Arena& arena, void* block, size_t size, size_t newSize) {
    char* start = static_cast<char*>(block);
    const size_t mapped = hugeMappingSize(size);
    const size_t needed = hugeMappingSize(newSize);
    if (needed > mapped && (arena.isFileBacked() || !extendPages(arena, start, mapped, needed))) return false;
    arena.hugeBytes.subtract(size);
    enter(arena, start, newSize);
    if (needed < mapped) unmapPages(arena, start + needed, mapped - needed);
    return true;
}

void* moveHuge(Arena& arena, void* block, size_t size, size_t newSize, size_t alignment) {
    if (arena.isFileBacked()) return nullptr;
    char* from = static_cast<char*>(block);
    char* to = mapPages(arena, hugeMappingSize(newSize), alignment);
    if (to == nullptr) return nullptr;
    // Entered first: a failed move may leave a hole there, in which no other thread must map.
    enter(arena, to, newSize);
    withdraw(arena, from, size);
    if (!movePages(arena, from, hugeMappingSize(size), to, hugeMappingSize(newSize))) {
        enter(arena, from, size);
        withdraw(arena, to, newSize);
        unmapPages(arena, to, hugeMappingSize(newSize));
        return nullptr;
    }
    return to;
}

}  // namespace heapscape::allocator
