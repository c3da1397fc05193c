/* See ../Backports.cmake. Our allocators define mallinfo2 for the programs of newer systems. */
#pragma once
#include_next <malloc.h>

#if !__GLIBC_PREREQ(2, 33)
struct mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

__BEGIN_DECLS
struct mallinfo2 mallinfo2(void) __THROW;
__END_DECLS
#endif
