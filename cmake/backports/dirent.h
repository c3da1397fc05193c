/* See ../Backports.cmake. */
#pragma once
#include_next <dirent.h>

#if defined __USE_GNU && !__GLIBC_PREREQ(2, 30)
#include <unistd.h>

static inline ssize_t getdents64(int folder, void* entries, size_t bytes) {
    return syscall(SYS_getdents64, folder, entries, bytes);
}
#endif
