/* See ../Backports.cmake. */
#pragma once
#include_next <string.h>

#if defined __USE_GNU && !__GLIBC_PREREQ(2, 32)
__BEGIN_DECLS
extern int _sys_nerr;
extern const char* const _sys_errlist[];
__END_DECLS

/* Unlike strerror, it never allocates. */
static inline const char* strerrordesc_np(int error) {
    return error >= 0 && error < _sys_nerr ? _sys_errlist[error] : NULL;
}
#endif
