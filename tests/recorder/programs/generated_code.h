/* Calls malloc from code that has no unwind information, with the frame pointer set to `junk`. */
#pragma once

#include <sys/mman.h>

#include "program.h"

static inline void* malloc_from_generated_code(size_t size, void* junk) {
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, x1; blr x2; ldp x29, x30, [sp], 16; ret */
    static const uint32_t kCode[] = {0xa9bf7bfd, 0xaa0103fd, 0xd63f0040, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push %rbp; mov %rsi,%rbp; call *%rdx; pop %rbp; ret */
    static const unsigned char kCode[] = {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd2, 0x5d, 0xc3};
#endif
    void* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, kCode, sizeof kCode);
    __builtin___clear_cache((char*)page, (char*)page + sizeof kCode);
    return ((void* (*)(size_t, void*, void* (*)(size_t)))page)(size, junk, malloc);
}
