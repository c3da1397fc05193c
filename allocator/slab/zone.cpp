#include "allocator/slab/zone.h"

#include <cstring>

namespace heapscape::allocator {
namespace {

size_t wordsFor(size_t blocks) {
    return (blocks + 63) / 64;
}

}  // namespace

size_t Zone::headerBytes(size_t blockSize) {
    return geometry.pagesPerSpan() + sizeof(Zone) +
           wordsFor(geometry.spanSize() / blockSize) * sizeof(uint64_t);
}

void Zone::open(Arena& owner, SizeClass sizeClass) {
    const size_t blockSize = sizeClasses.size(sizeClass);
    arena = &owner;
    sizeClass_ = sizeClass;
    freeBlocks_ = capacity_ = static_cast<uint32_t>(capacityFor(blockSize));
    blocks_ = spanStart(this) + geometry.spanSize() - capacity_ * blockSize;
    firstWord_ = 0;
    memset(freeBits(), 0xff, capacity_ / 64 * sizeof(uint64_t));
    if (capacity_ % 64 != 0) freeBits()[capacity_ / 64] = (uint64_t{1} << (capacity_ % 64)) - 1;
    memset(pageClasses(this), static_cast<int>(sizeClass), geometry.pagesPerSpan());
}

void Zone::close() {
    memset(pageClasses(this), 0, geometry.pagesPerSpan());
}

size_t Zone::take(void** end, size_t count) {
    count = smaller(count, freeBlocks_);
    freeBlocks_ -= static_cast<uint32_t>(count);
    const size_t blockSize = sizeClasses.size(sizeClass_);
    void** const last = end - count;
    for (uint32_t word = firstWord_; end != last; ++word) {
        char* const base = blocks_ + size_t{word} * 64 * blockSize;
        uint64_t bits = freeBits()[word];
        for (; bits != 0 && end != last; bits &= bits - 1) *--end = base + lowestBit(bits) * blockSize;
        freeBits()[word] = bits;
        firstWord_ = word;
    }
    return count;
}

size_t Zone::numberOf(const void* block) const {
    const size_t offset = addressOf(block) - addressOf(blocks_);
    const size_t number = offset * sizeClasses.reciprocal(sizeClass_) >> 32;
    if (number * sizeClasses.size(sizeClass_) != offset) dieOfForeignBlock(block);
    return number;
}

void Zone::give(void* block) {
    const size_t number = numberOf(block);
    const uint64_t bit = uint64_t{1} << (number % 64);
    if ((freeBits()[number / 64] & bit) != 0) dieOfDoubleFree(block);
    freeBits()[number / 64] |= bit;
    firstWord_ = static_cast<uint32_t>(smaller(firstWord_, number / 64));
    ++freeBlocks_;
}

bool Zone::isFree(const void* block) {
    const size_t number = numberOf(block);
    return (freeBits()[number / 64] >> (number % 64) & 1) != 0;
}

void Zone::verify(SizeClass sizeClass) {
    HS_VERIFY(sizeClass_ == sizeClass && classOfBlock(blocks_) == sizeClass);
    HS_VERIFY(spanAt(addressOf(this)).kind == Span::Kind::Divided);
    size_t bits = 0;
    for (size_t word = 0; word < wordsFor(capacity_); ++word) {
        HS_VERIFY(word >= firstWord_ || freeBits()[word] == 0);
        bits += static_cast<size_t>(__builtin_popcountl(freeBits()[word]));
    }
    HS_VERIFY(bits == freeBlocks_ && freeBlocks_ < capacity_);
}

}  // namespace heapscape::allocator
