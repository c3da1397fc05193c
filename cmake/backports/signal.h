/* See ../Backports.cmake. */
#pragma once
#include_next <signal.h>

#if defined __USE_GNU && !__GLIBC_PREREQ(2, 30)
#include <unistd.h>

static inline int tgkill(__pid_t process, __pid_t thread, int number) {
    return (int)syscall(SYS_tgkill, process, thread, number);
}
#endif
