#include "allocator/common/thread.h"

#include <pthread.h>

#include "allocator/common/arenas.h"
#include "allocator/common/heap.h"
#include "allocator/common/lifecycle.h"
#include "allocator/common/pages.h"

namespace heapscape::allocator {
namespace {

constexpr unsigned kFreesBeforeRecord = 256;

BlockStack closedStacks[kMaxClasses];
pthread_key_t exitKey;
bool hasExitKey;

constinit Mutex sparesLock;
Thread* spares;

__thread Thread* self;
__thread bool exiting;
__thread unsigned freesWithoutRecord;

size_t recordBytes() {
    return roundUp(sizeof(Thread) + heap::cacheStorageBytes(), geometry.pageSize());
}

Thread* takeSpare() {
    const Locked locked(sparesLock);
    Thread* thread = spares;
    if (thread != nullptr) spares = thread->nextSpare;
    return thread;
}

Thread* makeRecord(Arena& arena) {
    auto* thread = static_cast<Thread*>(mapTable(recordBytes()));
    if (thread == nullptr) return nullptr;
    arena.threadRecordBytes.add(recordBytes());
    heap::openCache(*thread, thread + 1);
    return thread;
}

void onThreadExit(void* record) {
    auto* thread = static_cast<Thread*>(record);
    exiting = true;
    self = nullptr;
    fastStacks = closedStacks;
    heap::flushCache(*thread);
    leaveArena(*thread->arena);
    const Locked locked(sparesLock);
    thread->nextSpare = spares;
    spares = thread;
}

__attribute__((noinline)) Thread* attachThread() {
    ensureStarted();
    if (self != nullptr) return self;  // starting may have allocated
    Arena* arena = joinAutomaticArena();
    if (arena == nullptr) return nullptr;
    Thread* thread = takeSpare();
    if (thread == nullptr) thread = makeRecord(*arena);
    if (thread == nullptr) {
        leaveArena(*arena);
        return nullptr;
    }
    thread->arena = arena;
    self = thread;
    if (!options.watchesEveryCall()) fastStacks = thread->stacks;
    // Last, because it may call calloc.
    if (hasExitKey) pthread_setspecific(exitKey, thread);
    return thread;
}

}  // namespace

__thread BlockStack* fastStacks = closedStacks;

Thread* currentThread() {
    return self != nullptr || exiting ? self : attachThread();
}

Thread* currentThreadForFree() {
    return self != nullptr || ++freesWithoutRecord < kFreesBeforeRecord ? self : currentThread();
}

Arena* arenaFor(const Thread* thread) {
    return thread != nullptr ? thread->arena : arenaAt(0);
}

void moveThread(Thread& thread, Arena& arena) {
    if (thread.arena == &arena) return;
    heap::flushCache(thread);
    joinArena(arena);
    leaveArena(*thread.arena);
    thread.arena = &arena;
}

void startThreads() {
    hasExitKey = pthread_key_create(&exitKey, onThreadExit) == 0;
}

void forEachThreadLock(MutexVisitor visit) {
    visit(sparesLock);
}

// Their caches may have been in mid-change, so the blocks in them are lost to the child.
void forgetOtherThreads() {
    for (Arena& arena : allArenas()) arena.threads.store(self != nullptr && self->arena == &arena ? 1 : 0);
}

}  // namespace heapscape::allocator
