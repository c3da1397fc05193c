// Arenas whose pages the kernel may write out to a file system. Each mapping has a nameless file of
// its own, reserved in full so that a full disk fails the request rather than a later write.
//
// Such mappings are shared, so a forked child would write to its parent's heap. The parent therefore
// copies them before fork, and the child puts the copy in their place.
#pragma once

#include "allocator/common/mutex.h"

namespace heapscape::allocator {

// Held to change the span of a file-backed arena, so that fork sees them all at rest.
extern HS_HIDDEN Mutex fileMappingsLock;

// 0, or the error that making a file there gives.
int checkFileDirectory(const char* directory);
bool backWithFile(const char* directory, char* start, size_t size);

// With every lock held.
void copyFileMappings();
void dropFileMappingCopies();
void adoptFileMappingCopies();

}  // namespace heapscape::allocator
