// The C entry points. malloc_usable_size needs no wrapper, since blocks are the allocator's own.

#include <malloc.h>
#include <sys/auxv.h>

#include <cstdlib>

#include "recorder/shim/forward.h"

namespace heapscape::shim {

namespace {

[[gnu::always_inline]] inline void forwardFree(void* block, const void* caller) {
    release(Op::Free, block, caller, [&] { nextAllocator.free.call(block); });
}

}  // namespace

extern "C" {

HEAPSCAPE_EXPORT void* malloc(size_t size) noexcept {
    return allocate({Op::Malloc, size}, probe::OwnCallSite(),
                    [&] { return nextAllocator.malloc.call(size); });
}

HEAPSCAPE_EXPORT void free(void* block) noexcept {
    forwardFree(block, __builtin_return_address(0));
}

HEAPSCAPE_EXPORT void free_sized(void* block, size_t /*size*/) noexcept {
    if (next().isShadowed) return free(block);
    forwardFree(block, __builtin_return_address(0));
}

HEAPSCAPE_EXPORT void free_aligned_sized(void* block, size_t /*alignment*/, size_t /*size*/) noexcept {
    if (next().isShadowed) return free(block);
    forwardFree(block, __builtin_return_address(0));
}

HEAPSCAPE_EXPORT void* calloc(size_t count, size_t size) noexcept {
    const auto entry = next().calloc;
    return allocate({Op::Calloc, saturatedProduct(count, size), 0, entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                    [&] { return entry.call(count, size); });
}

HEAPSCAPE_EXPORT void* realloc(void* block, size_t size) noexcept {
    const auto entry = next().realloc;
    return reallocate(block, {Op::Realloc, size, 0, entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                      [&] { return entry.call(block, size); });
}

HEAPSCAPE_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
    const NextAllocator& allocator = next();
    const size_t total = saturatedProduct(count, size);
    // glibc's would come back through our realloc, so it is left only the overflows to refuse.
    const bool direct =
        total == SIZE_MAX || (allocator.reallocarray.isOwn && allocator.family != Family::Glibc);
    if (allocator.isShadowed || (total == SIZE_MAX && (count == 1 || size == 1)))
        return realloc(block, total);
    return reallocate(block, {Op::Realloc, total, 0, allocator.realloc.isOwn}, HEAPSCAPE_CALL_SITE(), [&] {
        return direct ? allocator.reallocarray.call(block, count, size)
                      : allocator.realloc.call(block, total);
    });
}

HEAPSCAPE_EXPORT int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
    const auto entry = next().posixMemalign;
    int result = 0;
    allocate({Op::Aligned, size, alignment, entry.isOwn}, HEAPSCAPE_CALL_SITE(), [&] {
        result = entry.call(block, alignment, size);
        return result == 0 ? *block : nullptr;
    });
    return result;
}

HEAPSCAPE_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
    const auto entry = next().alignedAlloc;
    return allocate({Op::Aligned, size, alignment, entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                    [&] { return entry.call(alignment, size); });
}

HEAPSCAPE_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
    const auto entry = next().memalign;
    return allocate({Op::Aligned, size, alignment, entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                    [&] { return entry.call(alignment, size); });
}

HEAPSCAPE_EXPORT void* valloc(size_t size) noexcept {
    const auto entry = next().valloc;
    return allocate({Op::Aligned, size, getauxval(AT_PAGESZ), entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                    [&] { return entry.call(size); });
}

HEAPSCAPE_EXPORT void* pvalloc(size_t size) noexcept {
    const auto entry = next().pvalloc;
    return allocate({Op::Aligned, size, getauxval(AT_PAGESZ), entry.isOwn}, HEAPSCAPE_CALL_SITE(),
                    [&] { return entry.call(size); });
}

HEAPSCAPE_EXPORT int mallopt(int parameter, int value) noexcept {
    const auto entry = next().mallopt;
    probe::note(NoteKind::Tuning, ArenaId::None, reinterpret_cast<void*>(intptr_t{parameter}), 0,
                static_cast<uint64_t>(int64_t{value}), "mallopt");
    return entry.call(parameter, value);
}

HEAPSCAPE_EXPORT int malloc_trim(size_t pad) noexcept {
    const auto entry = next().trim;
    probe::note(NoteKind::Tuning, ArenaId::None, nullptr, 0, pad, "malloc_trim");
    const int result = entry.call(pad);
    if (nextAllocator.family == Family::Glibc) glibc::watchBreak();
    return result;
}

}  // extern "C"
}  // namespace heapscape::shim
