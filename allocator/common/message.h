// Messages to standard error, written without the heap.
#pragma once

#include "allocator/common/base.h"

namespace heapscape::allocator {

void writeFully(int descriptor, const char* text, size_t length);

// One line that starts with the allocator's name. Aborts afterwards under the option abort.
__attribute__((format(printf, 1, 2), cold)) void complain(const char* format, ...);
[[noreturn]] __attribute__((format(printf, 1, 2), cold)) void die(const char* format, ...);

[[noreturn]] __attribute__((cold)) void dieOfDoubleFree(const void* block);
[[noreturn]] __attribute__((cold)) void dieOfForeignBlock(const void* block);

}  // namespace heapscape::allocator

// HS_VERIFY is for the heap check, which any build runs on request; HS_ASSERT is for the checked build.
#define HS_VERIFY(condition) \
    ((condition) ? void() : ::heapscape::allocator::die("the heap is corrupt: expected %s", #condition))
#define HS_ASSERT(condition) (::heapscape::allocator::kChecked ? HS_VERIFY(condition) : void())
