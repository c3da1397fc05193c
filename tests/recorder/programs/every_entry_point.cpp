// Calls each entry point once, between two fences, and prints "size alignment address" for each block.
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

struct Seen {
    size_t size;
    size_t alignment;
    void* block;
} seen[40];
size_t count;

void* saw(size_t size, size_t alignment, void* block) {
    seen[count++] = {size, alignment, block};
    return block;
}

}  // namespace

int main() {
    constexpr std::align_val_t kAlign{64};
    const auto& nothrow = std::nothrow;
    free(malloc(7777777));
    free(nullptr);
    free(saw(0, 0, malloc(0)));
    free(saw(15, 0, calloc(3, 5)));
    void* block = saw(17, 0, realloc(nullptr, 17));
    block = saw(5001, 0, realloc(block, 5001));
    block = saw(9009, 0, reallocarray(block, 9, 1001));
    if ((block = realloc(block, 0)) != nullptr) free(saw(0, 0, block));
    if (posix_memalign(&block, 32, 19) == 0) free(saw(19, 32, block));
    saw(128, 128, aligned_alloc(128, 128));  // Kept, like pvalloc's: conda-forge's jemalloc lacks it.
    free(saw(21, 256, memalign(256, 21)));
    free(saw(23, getpagesize(), valloc(23)));
    saw(25, getpagesize(), pvalloc(25));  // Kept: jemalloc lacks pvalloc, and cannot free glibc's block.
    operator delete(saw(101, 0, operator new(101)));
    operator delete[](saw(103, 0, operator new[](103)));
    operator delete(saw(105, 0, operator new(105)), 105);
    operator delete[](saw(107, 0, operator new[](107)), 107);
    operator delete(saw(109, 0, operator new(109, nothrow)), nothrow);
    operator delete[](saw(111, 0, operator new[](111, nothrow)), nothrow);
    operator delete(saw(113, 64, operator new(113, kAlign)), kAlign);
    operator delete[](saw(115, 64, operator new[](115, kAlign)), kAlign);
    operator delete(saw(117, 64, operator new(117, kAlign)), 117, kAlign);
    operator delete[](saw(119, 64, operator new[](119, kAlign)), 119, kAlign);
    operator delete(saw(121, 64, operator new(121, kAlign, nothrow)), kAlign, nothrow);
    operator delete[](saw(123, 64, operator new[](123, kAlign, nothrow)), kAlign, nothrow);
    free(malloc(7777777));
    for (size_t i = 0; i < count; ++i)
        std::printf("%zu %zu %zu\n", seen[i].size, seen[i].alignment,
                    reinterpret_cast<size_t>(seen[i].block));
}
