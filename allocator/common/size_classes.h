// Small requests are rounded up to a size class, from a table made at start-up.
//
// The default table steps by the quantum and then by an eighth of the last power of two, so rounding
// wastes at most a ninth of a block. Class 0 means "not small": the fast paths miss on it, and since
// the table is all zeros until start-up, they also miss before that.
#pragma once

#include "allocator/common/base.h"

namespace heapscape::allocator {

enum class SizeClass : uint8_t { None };
constexpr size_t indexOf(SizeClass sizeClass) {
    return static_cast<size_t>(sizeClass);
}
constexpr SizeClass classAt(size_t index) {
    return static_cast<SizeClass>(index);
}

constexpr size_t kSmallLimit = 32 * kKiB;
constexpr size_t kMaxClasses = 160;

class SizeClasses {
public:
    void build(size_t largest);

    size_t end() const { return end_; }  // the classes are those from 1 up to, but without, this
    size_t size(SizeClass sizeClass) const { return sizes_[indexOf(sizeClass)]; }
    HS_INLINE SizeClass of(size_t size) const {
        return size <= kSmallLimit ? bySize_[(size + 7) / 8] : SizeClass::None;
    }
    // The first class that fits and is a multiple of the alignment.
    SizeClass aligned(size_t size, size_t alignment) const;
    // offset * reciprocal >> 32 is offset / size, for the multiples of the size that are below 2^32.
    size_t reciprocal(SizeClass sizeClass) const { return reciprocals_[indexOf(sizeClass)]; }
    // How many blocks of the class a thread may keep.
    size_t cacheCapacity(SizeClass sizeClass) const;

private:
    size_t end_ = 0;
    uint32_t sizes_[kMaxClasses] = {};
    uint32_t reciprocals_[kMaxClasses] = {};
    SizeClass bySize_[kSmallLimit / 8 + 1] = {};
};

extern HS_HIDDEN SizeClasses sizeClasses;

}  // namespace heapscape::allocator
