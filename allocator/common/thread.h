// What each thread keeps: its arena, and a stack of free blocks for each size class.
//
// Thread-local storage holds only pointers, so tiny stacks and dlopen both work. Until a thread has a
// record, after it has given it up, and whenever an option watches every call, `fastStacks` points at
// stacks that are both empty and full. The fast paths therefore test for none of those cases.
#pragma once

#include <cstring>

#include "allocator/common/mutex.h"
#include "allocator/common/size_classes.h"

namespace heapscape::allocator {

struct Arena;

// The first word of a freed small block. Finding it in a block that is being freed prompts a search.
constexpr uint64_t kFreedMark = 0xffff'ffff'9d3c'61f5;

HS_INLINE void setFirstWord(void* block, uint64_t word) {
    memcpy(block, &word, sizeof word);
}

HS_INLINE bool looksFreed(const void* block) {
    uint64_t word = 0;
    memcpy(&word, block, sizeof word);
    return word == kFreedMark;
}

// bottom <= lowWater <= top <= limit. The blocks under lowWater have lain unused since it was reset.
struct BlockStack {
    void** top;
    void** lowWater;
    void** bottom;
    void** limit;

    size_t size() const { return static_cast<size_t>(top - bottom); }
    size_t capacity() const { return static_cast<size_t>(limit - bottom); }
    HS_INLINE bool isFull() const { return top == limit; }

    HS_INLINE bool pop(void*& block) {
        if (top == lowWater) [[unlikely]] {
            if (top == bottom) return false;
            --lowWater;
        }
        block = *--top;
        setFirstWord(block, 0);
        return true;
    }
    HS_INLINE void push(void* block) {
        *top++ = block;
        setFirstWord(block, kFreedMark);
    }
};

struct alignas(kCacheLine) Thread {
    BlockStack stacks[kMaxClasses];
    Arena* arena;
    void* cache;  // the allocator's own part
    Thread* nextSpare;
    unsigned slowCalls;
};

extern HS_HIDDEN __thread BlockStack* fastStacks;

// Makes the record on first use. Null for a thread that is exiting, or if memory is out.
Thread* currentThread();
// For free, which libc also calls after a thread's destructors, when a new record would never be
// released. So a thread earns a record here only by freeing often.
Thread* currentThreadForFree();
// Where a thread without a record allocates. Null only if there is no arena at all.
Arena* arenaFor(const Thread* thread);
void moveThread(Thread& thread, Arena& arena);

void startThreads();
void forEachThreadLock(MutexVisitor visit);
void forgetOtherThreads();  // in a forked child

}  // namespace heapscape::allocator
