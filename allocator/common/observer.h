// What the allocators tell the recorder. In a plain build every function here is empty.
#pragma once

#include "allocator/common/arenas.h"

namespace heapscape::allocator {

// The program's call, in the order of the trace's own operations.
enum class Call : uint8_t { Malloc, Calloc, Realloc, Aligned, New, NewArray, Free, Delete, DeleteArray };

}  // namespace heapscape::allocator

#ifdef HEAPSCAPE_INSTRUMENTED
#include "allocator/instrumented/probe_observer.h"
#else

namespace heapscape::allocator::observer {

struct Site {};
#define HS_SITE() (::heapscape::allocator::observer::Site{})

inline void allocated(Call, const void*, size_t /*size*/, size_t /*alignment*/, Site) {}
inline void releasing(Call, const void*) {}
struct Resizing {};
inline Resizing resizing(const void*) {
    return {};
}
inline void resized(Resizing /*from*/, const void* /*to*/, size_t /*size*/, size_t /*alignment*/, Site) {}

inline void mapped(const Arena*, const void*, size_t) {}
inline void unmapped(const Arena*, const void*, size_t) {}
inline void purged(const Arena&, const void*, size_t) {}
inline void slabMade(const Arena&, const void*, size_t, size_t /*blockSize*/) {}
inline void slabFreed(const Arena&, const void*, size_t) {}
inline void trimmed(size_t /*pad*/) {}
inline void tuned(int /*parameter*/, int /*setting*/) {}
inline void controlled(const char* /*name*/, const void* /*written*/, size_t /*length*/) {}

}  // namespace heapscape::allocator::observer
#endif
