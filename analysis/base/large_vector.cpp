#include "analysis/base/large_vector.h"

#include <sys/mman.h>

#include <cstdint>

namespace heapscape::analysis {

void preferHugePages(const void* memory, size_t bytes) {
    constexpr size_t kHugePage = size_t{2} << 20;
    const size_t before = (0 - reinterpret_cast<uintptr_t>(memory)) % kHugePage;
    if (bytes < before + kHugePage) return;
    madvise(static_cast<char*>(const_cast<void*>(memory)) + before, (bytes - before) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
}

}  // namespace heapscape::analysis
