// mallocx and its relatives, in both spellings.
#include "allocator/common/calls.h"
#include "allocator/common/lifecycle.h"
#include "allocator/hsmalloc.h"

using namespace heapscape::allocator;

namespace {

struct Flags {
    Wishes wishes;
    bool valid = true;  // false if it names an arena that does not exist
};

size_t alignmentIn(int flags) {
    return (flags & 0x3f) == 0 ? 0 : size_t{1} << (flags & 0x3f);
}

// Naming any cache bypasses the thread's: there are no others.
bool bypassesCache(int flags) {
    return (flags & 0xfff00) != 0;
}

HS_INLINE Flags decode(int flags) {
    Flags decoded{{.alignment = alignmentIn(flags),
                   .zero = (flags & MALLOCX_ZERO) != 0,
                   .bypassCache = bypassesCache(flags)}};
    if (const unsigned arena = static_cast<unsigned>(flags) >> 20) {
        ensureStarted();
        decoded.wishes.arena = requireArena(arena - 1);
        decoded.valid = decoded.wishes.arena != nullptr;
        if (!decoded.valid) errno = arena <= options.arenas ? ENOMEM : EINVAL;
    }
    return decoded;
}

int modernised(int flags) {
    return (flags & 0x7f) | static_cast<int>(static_cast<unsigned>(flags) >> 8 << 20);
}

size_t saturatingSum(size_t a, size_t b) {
    return a + smaller(b, SIZE_MAX - a);
}

HS_INLINE void* make(size_t size, int flags) {
    if (flags == 0) return reported(Call::Malloc, allocateFast(size), size);
    const auto [wishes, valid] = decode(flags);
    const Call call = wishes.alignment != 0 ? Call::Aligned : wishes.zero ? Call::Calloc : Call::Malloc;
    return reported(call, valid ? allocate(size, wishes) : nullptr, size, wishes.alignment);
}

// Unlike realloc, a size of 0 does not free.
HS_INLINE void* remake(void* block, size_t size, int flags) {
    const auto [wishes, valid] = decode(flags);
    size = larger(size, 1);
    const observer::Resizing old = observer::resizing(block);
    void* result = valid ? reallocate(block, size, wishes) : nullptr;
    observer::resized(old, result, size, wishes.alignment, HS_SITE());
    return result;
}

HS_INLINE size_t stretch(void* block, size_t size, size_t extra, int flags) {
    size = larger(size, 1);
    const size_t most = saturatingSum(size, extra);
    const observer::Resizing old = observer::resizing(block);
    const size_t usable = resizeInPlace(block, size, most, (flags & MALLOCX_ZERO) != 0);
    observer::resized(old, usable >= size ? block : nullptr, larger(size, smaller(usable, most)), 0,
                      HS_SITE());
    return usable;
}

HS_INLINE void drop(void* block, int flags) {
    if (!bypassesCache(flags)) return reportAndRelease(Call::Free, block);
    observer::releasing(Call::Free, block);
    release(block, true);
}

int deliver(void* result, void** block, size_t* usable) {
    if (result == nullptr) return ALLOCM_ERR_OOM;
    *block = result;
    if (usable != nullptr) *usable = usableSize(result);
    return ALLOCM_SUCCESS;
}

}  // namespace

void* mallocx(size_t size, int flags) {
    return make(size, flags);
}
void* rallocx(void* block, size_t size, int flags) {
    return remake(block, size, flags);
}
size_t xallocx(void* block, size_t size, size_t extra, int flags) {
    return stretch(block, size, extra, flags);
}
size_t sallocx(const void* block, int) {
    return usableSize(block);
}
size_t nallocx(size_t size, int flags) {
    return roundedSize(size, alignmentIn(flags));
}
void dallocx(void* block, int flags) {
    drop(block, flags);
}
void sdallocx(void* block, size_t, int flags) {
    drop(block, flags);
}

int allocm(void** block, size_t* usable, size_t size, int flags) {
    return deliver(make(size, modernised(flags)), block, usable);
}

int rallocm(void** block, size_t* usable, size_t size, size_t extra, int flags) {
    if ((flags & ALLOCM_NO_MOVE) == 0) {
        const size_t most = saturatingSum(size, extra);
        return deliver(remake(*block, roundedSize(most, 0) != 0 ? most : size, modernised(flags)), block,
                       usable);
    }
    const size_t now = stretch(*block, size, extra, flags);
    if (usable != nullptr) *usable = now;
    return now >= size ? ALLOCM_SUCCESS : ALLOCM_ERR_NOT_MOVED;
}

int sallocm(const void* block, size_t* usable, int) {
    *usable = usableSize(block);
    return ALLOCM_SUCCESS;
}

int nallocm(size_t* usable, size_t size, int flags) {
    const size_t rounded = roundedSize(size, alignmentIn(flags));
    if (usable != nullptr) *usable = rounded;
    return rounded != 0 ? ALLOCM_SUCCESS : ALLOCM_ERR_OOM;
}

int dallocm(void* block, int flags) {
    drop(block, (flags >> 8) != 0 ? MALLOCX_TCACHE_NONE : 0);
    return ALLOCM_SUCCESS;
}
