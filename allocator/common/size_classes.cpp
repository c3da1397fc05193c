#include "allocator/common/size_classes.h"

#include "allocator/common/options.h"

namespace heapscape::allocator {

constinit SizeClasses sizeClasses;

namespace {

size_t sizeAfter(size_t size) {
    if (options.classes2011) {
        // The table begins with 8 at the default quantum too.
        if (size < 16 && options.quantum <= 16) return size + 8;
        const size_t step = size < 128 ? 16 : size < 512 ? 64 : size < 4 * kKiB ? 256 : 4 * kKiB;
        return size + larger(options.quantum, step);
    }
    const size_t doubling = size_t{1} << floorLog2(size | 1);
    return size + larger(options.quantum, doubling / options.classesPerDoubling);
}

}  // namespace

void SizeClasses::build(size_t largest) {
    size_t entry = 0;
    end_ = 1;
    for (size_t size = sizeAfter(0); size <= largest; size = sizeAfter(size), ++end_) {
        sizes_[end_] = static_cast<uint32_t>(size);
        reciprocals_[end_] = static_cast<uint32_t>(((size_t{1} << 32) + size - 1) / size);
        while (entry <= size / 8) bySize_[entry++] = classAt(end_);
    }
}

SizeClass SizeClasses::aligned(size_t size, size_t alignment) const {
    const SizeClass first = of(roundUp(larger(size, 1), alignment));
    if (first == SizeClass::None) return first;
    for (size_t index = indexOf(first); index < end_; ++index) {
        if ((sizes_[index] & (alignment - 1)) == 0) return classAt(index);
    }
    return SizeClass::None;
}

size_t SizeClasses::cacheCapacity(SizeClass sizeClass) const {
    if (!options.threadCache || size(sizeClass) > options.cacheMax) return 0;
    return larger(2, smaller(options.cacheSlots, options.cacheClassBytes / size(sizeClass)));
}

}  // namespace heapscape::allocator
