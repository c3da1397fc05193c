// Reports the calls that map memory. The program's are recorded with their stacks, a foreign allocator's
// become Map, Unmap and Purge notes, and every result and errno passes through untouched.
//
// A range is reported after it is obtained and before it is given up, or another thread's report of the same
// range could come first.
#pragma once

#include <sys/mman.h>

#include "recorder/probe/probe.h"

namespace heapscape::probe {

// `anonymous` is what a private mapping without a file counts as.
void* forwardMmap(decltype(&::mmap) original, const CallSite& site, void* hint, size_t size, int protection,
                  int flags, int file, off_t offset, OwnMappingKind anonymous = OwnMappingKind::Private);
void* forwardMremap(decltype(&::mremap) original, const CallSite& site, void* old, size_t oldSize,
                    size_t size, int flags, void* target);
// Before munmap and shmdt.
void reportUnmapping(uintptr_t caller, void* address, size_t size);
void reportDetaching(const void* address);
// After brk or sbrk, and after shmat.
void reportBreak(const CallSite& site, char* from, char* to);
void reportSegment(const CallSite& site, int id, void* address);

}  // namespace heapscape::probe
