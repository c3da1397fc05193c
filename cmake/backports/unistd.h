/* See ../Backports.cmake. */
#pragma once
#include_next <unistd.h>

#ifdef __USE_GNU
#include <sys/syscall.h>

#if !__GLIBC_PREREQ(2, 30)
static inline __pid_t gettid(void) {
    return (__pid_t)syscall(SYS_gettid);
}
#endif

#if !__GLIBC_PREREQ(2, 34)
static inline int close_range(unsigned first, unsigned last, int flags) {
    return (int)syscall(SYS_close_range, first, last, flags);
}
#endif
#endif
