/* The extended interface of hsmalloc and hsslab, for C and C++. Names, flags and meanings are jemalloc's,
 * so a program built for that runs on these. docs/allocators.md lists the names that mallctl knows. */
#pragma once

#include <stddef.h>

#define MALLOCX_LG_ALIGN(log2) ((int)(log2))
#define MALLOCX_ALIGN(bytes) ((int)__builtin_ctzl(bytes))
#define MALLOCX_ZERO 0x40
#define MALLOCX_TCACHE_NONE (1 << 8)
#define MALLOCX_ARENA(index) ((int)(((unsigned)(index) + 1) << 20))
#define MALLCTL_ARENAS_ALL 4096

#define ALLOCM_LG_ALIGN(log2) MALLOCX_LG_ALIGN(log2)
#define ALLOCM_ALIGN(bytes) MALLOCX_ALIGN(bytes)
#define ALLOCM_ZERO MALLOCX_ZERO
#define ALLOCM_NO_MOVE 0x80
#define ALLOCM_ARENA(index) ((int)(((unsigned)(index) + 1) << 8))
#define ALLOCM_SUCCESS 0
#define ALLOCM_ERR_OOM 1
#define ALLOCM_ERR_NOT_MOVED 2

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void* mallocx(size_t size, int flags);
void* rallocx(void* block, size_t size, int flags);
/* Resizes in place, to size + extra or else to size, and returns the usable size, changed or not. */
size_t xallocx(void* block, size_t size, size_t extra, int flags);
size_t sallocx(const void* block, int flags);
/* The usable size that mallocx would give, or 0 if none can be. */
size_t nallocx(size_t size, int flags);
void dallocx(void* block, int flags);
void sdallocx(void* block, size_t size, int flags);

/* The same in the older spelling. `usable` may be null, except for sallocm. */
int allocm(void** block, size_t* usable, size_t size, int flags);
int rallocm(void** block, size_t* usable, size_t size, size_t extra, int flags);
int sallocm(const void* block, size_t* usable, int flags);
int nallocm(size_t* usable, size_t size, int flags);
int dallocm(void* block, int flags);

/* These return 0, ENOENT for an unknown name, EINVAL for a wrong length or value, EPERM for a write to
 * what is read-only, or EAGAIN when memory is out. */
int mallctl(const char* name, void* oldValue, size_t* oldLength, void* newValue, size_t newLength);
int mallctlnametomib(const char* name, size_t* mib, size_t* mibLength);
int mallctlbymib(const size_t* mib, size_t mibLength, void* oldValue, size_t* oldLength, void* newValue,
                 size_t newLength);
/* To standard error if `write` is null. Letters in `omit` leave out: g settings, a arenas, b size classes. */
void malloc_stats_print(void (*write)(void* context, const char* text), void* context, const char* omit);

/* Each library defines its own one only, which tells them from each other and from jemalloc. */
const char* hsmalloc_version(void);
const char* hsslab_version(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
