// The C library's allocation functions. Where standards leave a choice, they behave as glibc's do.
#include <malloc.h>
#include <unistd.h>

#include <cstdlib>

#include "allocator/common/calls.h"

using namespace heapscape::allocator;

namespace {

HS_INLINE void* resize(void* block, size_t size) {
    if (block == nullptr) return reported(Call::Realloc, allocateFast(size), size);
    const observer::Resizing old = observer::resizing(block);
    void* result = nullptr;
    if (size != 0) [[likely]] {
        result = reallocateFast(block, size);
    } else {
        release(block);
    }
    observer::resized(old, result, size, 0, HS_SITE());
    return result;
}

HS_INLINE void* aligned(size_t alignment, size_t size) {
    return reported(Call::Aligned, allocateAlignedFast(size, alignment), size, alignment);
}

HS_INLINE void* refuseAlignment(size_t size) {
    errno = EINVAL;
    return reported(Call::Aligned, nullptr, size);
}

// Old programs pass alignments that are no power of two, and glibc rounds them up.
HS_INLINE void* roughlyAligned(size_t alignment, size_t size) {
    if (alignment > SIZE_MAX / 2 + 1) return refuseAlignment(size);
    return aligned(alignment <= 1 ? 1 : size_t{2} << floorLog2(alignment - 1), size);
}

size_t pageSize() {
    return static_cast<size_t>(getpagesize());
}

}  // namespace

extern "C" {

HS_EXPORT void* malloc(size_t size) noexcept {
    return reported(Call::Malloc, allocateFast(size), size);
}

HS_EXPORT void free(void* block) noexcept {
    reportAndRelease(Call::Free, block);
}

HS_EXPORT void* calloc(size_t count, size_t size) noexcept {
    const size_t total = saturatingProduct(count, size);
    return reported(Call::Calloc, allocateZeroedFast(total), total);
}

HS_EXPORT void* realloc(void* block, size_t size) noexcept {
    return resize(block, size);
}

HS_EXPORT void* reallocarray(void* block, size_t count, size_t size) noexcept {
    return resize(block, saturatingProduct(count, size));
}

HS_EXPORT int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
    const KeepErrno keep;
    const bool valid = isPowerOfTwo(alignment) && alignment >= sizeof(void*);
    void* block = valid ? aligned(alignment, size) : refuseAlignment(size);
    if (block == nullptr) return valid ? ENOMEM : EINVAL;
    *result = block;
    return 0;
}

HS_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
    return roughlyAligned(alignment, size);
}

HS_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
    return roughlyAligned(alignment, size);
}

HS_EXPORT void* valloc(size_t size) noexcept {
    return aligned(pageSize(), size);
}

// A page-aligned block is whole pages anyway.
HS_EXPORT void* pvalloc(size_t size) noexcept {
    return aligned(pageSize(), size);
}

HS_EXPORT size_t malloc_usable_size(void* block) noexcept {
    return block == nullptr ? 0 : usableSize(block);
}

HS_EXPORT void free_sized(void* block, size_t) noexcept {
    reportAndRelease(Call::Free, block);
}

HS_EXPORT void free_aligned_sized(void* block, size_t, size_t) noexcept {
    reportAndRelease(Call::Free, block);
}

HS_EXPORT void cfree(void* block) noexcept {
    reportAndRelease(Call::Free, block);
}

}  // extern "C"
