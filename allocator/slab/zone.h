// A zone is an aligned span that serves one size class:
//
//     | class of each page | Zone | a bit for each free block | gap | blocks ... |
//
// The blocks end where the zone does, so each is aligned as well as its size allows. A zone is under
// the lock of its class, or of the zone cache while it is in there.
#pragma once

#include "allocator/common/heap.h"
#include "allocator/common/spans.h"

namespace heapscape::allocator {

class Zone {
public:
    static Zone& of(const void* address) {
        return *reinterpret_cast<Zone*>(spanStart(address) + geometry.pagesPerSpan());
    }
    static size_t headerBytes(size_t blockSize);
    static size_t capacityFor(size_t blockSize) {
        return (geometry.spanSize() - headerBytes(blockSize)) / blockSize;
    }

    void open(Arena& owner, SizeClass sizeClass);
    void close();

    size_t freeBlocks() const { return freeBlocks_; }
    bool isEmpty() const { return freeBlocks_ == capacity_; }
    // As many as it has up to `count`, lowest first, stored downwards from `end`.
    size_t take(void** end, size_t count);
    void give(void* block);
    bool isFree(const void* block);
    void verify(SizeClass sizeClass);

    Arena* arena;
    Zone* next;
    Zone* previous;

private:
    uint64_t* freeBits() { return reinterpret_cast<uint64_t*>(this + 1); }
    size_t numberOf(const void* block) const;

    char* blocks_;
    uint32_t capacity_;
    uint32_t freeBlocks_;
    uint32_t firstWord_;  // no earlier word has a free bit
    SizeClass sizeClass_;
};

class ZoneList {
public:
    Zone* first() const { return first_; }

    void push(Zone& zone) {
        zone.previous = nullptr;
        zone.next = first_;
        if (first_ != nullptr) first_->previous = &zone;
        first_ = &zone;
    }

    void remove(Zone& zone) {
        (zone.previous != nullptr ? zone.previous->next : first_) = zone.next;
        if (zone.next != nullptr) zone.next->previous = zone.previous;
    }

private:
    Zone* first_ = nullptr;
};

}  // namespace heapscape::allocator
