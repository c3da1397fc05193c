#include "recorder/probe/threads.h"

#include <sys/auxv.h>
#include <threads.h>

#include <cstdlib>

#include "recorder/probe/image.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {
namespace {

constinit Original<int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)> originalCreate(
    "pthread_create");
constinit Original<int (*)(pthread_t, void**)> originalJoin("pthread_join");
constinit Original<int (*)(pthread_t, void**)> originalTryJoin("pthread_tryjoin_np");
constinit Original<int (*)(pthread_t, void**, const timespec*)> originalTimedJoin("pthread_timedjoin_np");
constinit Original<int (*)(pthread_t, void**, clockid_t, const timespec*)> originalClockJoin(
    "pthread_clockjoin_np");
constinit Original<int (*)(pthread_t)> originalDetach("pthread_detach");
constinit Original<int (*)(thrd_t*, thrd_start_t, void*)> originalC11Create("thrd_create");
constinit Original<int (*)(thrd_t, int*)> originalC11Join("thrd_join");
constinit Original<int (*)(thrd_t)> originalC11Detach("thrd_detach");
constinit Original<int (*)(pthread_key_t*, void (*)(void*))> originalKeyCreate("pthread_key_create");

[[gnu::constructor]] void findOriginals() {
    originalKeyCreate.get();
    originalCreate.get();
    originalJoin.get();
    originalTryJoin.get();
    originalTimedJoin.get();
    originalClockJoin.get();
    originalDetach.get();
    originalC11Create.get();
    originalC11Join.get();
    originalC11Detach.get();
}

// glibc keeps the values of this many keys in the thread's descriptor, and those of later keys on the heap.
constexpr pthread_key_t kKeysWithoutHeap = 32;
constexpr pthread_key_t kNoKey = kKeysWithoutHeap;

std::atomic<bool> keyWasSought;
std::atomic<pthread_key_t> endKey{kNoKey};
std::atomic<unsigned> keyUsers;  // threads that have read it, and are about to set it

// Before the probe has started this is the wrong clock, so it starts the probe.
uint64_t clockNow() {
    if (Writer& self = writer; image.header == nullptr && enter(self)) {
        isRecording(self);
        leave(self);
    }
    return readClock(image.settings);
}

void onThreadEnd(void* /*value*/) {
    recordThreadChange({headOf(RecordKind::ThreadEnding, 0), pthread_self(), clockNow()});
}

// Takes the last key that needs no heap, so that the program's keys have the numbers they would without us.
pthread_key_t makeEndKey() {
    pthread_key_t keys[kKeysWithoutHeap + 1];
    size_t count = 0;
    pthread_key_t chosen = kNoKey;
    while (count <= kKeysWithoutHeap && originalKeyCreate.get()(&keys[count], onThreadEnd) == 0 &&
           keys[count++] < kKeysWithoutHeap)
        chosen = keys[count - 1];
    for (size_t i = 0; i < count; ++i) {
        if (keys[i] != chosen || chosen == kNoKey) pthread_key_delete(keys[i]);
    }
    return chosen;
}

// Gives our key back, so that the program's last key without heap is its own. Ends of threads are then
// noticed from outside. In a forked child a user may be gone for good, so the wait has a limit.
bool giveUpEndKey() {
    constexpr int kMostYields = 10'000;
    const pthread_key_t key = endKey.exchange(kNoKey);
    if (key == kNoKey) return false;
    for (int i = 0; keyUsers != 0 && i < kMostYields; ++i) systemCall(SYS_sched_yield);
    return keyUsers == 0 && pthread_key_delete(key) == 0;
}

struct StackRequest {
    size_t size = 0;  // 0 if the program brings its own, which is a block or a mapping already
    bool isDetached = false;
};

StackRequest requestIn(const pthread_attr_t* given) {
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    const pthread_attr_t* attributes = given != nullptr ? given : &defaults;
    void* own = nullptr;
    size_t size = 0;
    int state = PTHREAD_CREATE_JOINABLE;
    pthread_attr_getstack(attributes, &own, &size);
    // glibc stores a stack's top, and answers with that less the size.
    if (reinterpret_cast<uintptr_t>(own) + size != 0) return {};
    pthread_attr_getstacksize(attributes, &size);
    pthread_attr_getdetachstate(attributes, &state);
    return {size, state == PTHREAD_CREATE_DETACHED};
}

// A descriptor has a pointer into itself. The kernel does the comparing, since it may have been unmapped.
bool isDescriptor(pthread_t thread) {
    const uintptr_t place = thread + machine::kSelfPointerAt;
    return systemCall(SYS_futex, place, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, place,
                      static_cast<uint32_t>(thread + machine::kSelfPointerTo)) >= 0;
}

// glibc puts a thread's descriptor, which is what a pthread_t points to, within a page of its stack's top.
void recordStack(pthread_t thread, StackRequest request, uint64_t began, const CallSite& site) {
    const uintptr_t pageMask = getauxval(AT_PAGESZ) - 1;
    const uintptr_t begin = (thread - request.size + pageMask) & ~pageMask;
    recordMapping({headOf(RecordKind::ThreadMade, 0, request.isDetached ? 1 : 0), begin,
                   (request.size + pageMask) & ~pageMask, site.pc, thread, began},
                  site);
}

template <typename Create>
int create(const pthread_t* thread, const pthread_attr_t* attributes, const CallSite& site, Create&& call) {
    if (image.off || mapperAt(site.pc) != Mapper::Program) return call();
    const StackRequest request = requestIn(attributes);
    const uint64_t began = clockNow();
    const int result = call();
    // The new thread may already have freed the memory that holds its id.
    if (result != 0 || request.size == 0 || !isReadable(reinterpret_cast<uintptr_t>(thread))) return result;
    if (const pthread_t made = *thread; isDescriptor(made)) recordStack(made, request, began, site);
    return result;
}

// glibc before 2.31 has no pthread_clockjoin_np, and a program that looks for it finds ours.
int clockJoin(pthread_t thread, void** value, clockid_t clock, const timespec* deadline) {
    if (const auto original = originalClockJoin.get()) return original(thread, value, clock, deadline);
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return EINVAL;
    if (clock == CLOCK_REALTIME || deadline == nullptr)
        return originalTimedJoin.get()(thread, value, deadline);
    const auto ahead =
        std::lldiv(static_cast<long long>(raw(timeOn(CLOCK_REALTIME) - monotonicTime())) + deadline->tv_nsec,
                   1'000'000'000);
    timespec real{0, ahead.rem};
    if (__builtin_add_overflow(deadline->tv_sec, ahead.quot, &real.tv_sec))
        return originalJoin.get()(thread, value);
    return originalTimedJoin.get()(thread, value, &real);
}

template <typename Call>
int change(RecordKind kind, pthread_t thread, Call&& call) {
    const uint64_t began = clockNow();
    const int result = call();
    if (result == 0) recordThreadChange({headOf(kind, 0), thread, began});
    return result;
}

}  // namespace

void holdForLife(Ring& ring) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&ring.life, &attributes);
    pthread_mutex_lock(&ring.life);
}

void watchForThreadEnd() {
    if (!keyWasSought.exchange(true)) endKey = makeEndKey();
    ++keyUsers;
    if (const pthread_key_t key = endKey; key != kNoKey) pthread_setspecific(key, &endKey);
    --keyUsers;
}

#pragma GCC visibility push(default)
extern "C" {

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*),
                   void* argument) noexcept {
    return create(thread, attributes, HEAPSCAPE_CALL_SITE(),
                  [&] { return originalCreate.get()(thread, attributes, function, argument); });
}

int pthread_key_create(pthread_key_t* key, void (*destructor)(void*)) noexcept {
    const int result = originalKeyCreate.get()(key, destructor);
    if (result != 0 || *key < kKeysWithoutHeap || !giveUpEndKey()) return result;
    pthread_key_delete(*key);
    return originalKeyCreate.get()(key, destructor);
}

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
    return create(thread, nullptr, HEAPSCAPE_CALL_SITE(),
                  [&] { return originalC11Create.get()(thread, function, argument); });
}

int pthread_join(pthread_t thread, void** value) {
    return change(RecordKind::ThreadJoined, thread, [&] { return originalJoin.get()(thread, value); });
}

int pthread_tryjoin_np(pthread_t thread, void** value) noexcept {
    return change(RecordKind::ThreadJoined, thread, [&] { return originalTryJoin.get()(thread, value); });
}

int pthread_timedjoin_np(pthread_t thread, void** value, const timespec* deadline) {
    return change(RecordKind::ThreadJoined, thread,
                  [&] { return originalTimedJoin.get()(thread, value, deadline); });
}

int pthread_clockjoin_np(pthread_t thread, void** value, clockid_t clock, const timespec* deadline) {
    return change(RecordKind::ThreadJoined, thread,
                  [&] { return clockJoin(thread, value, clock, deadline); });
}

int thrd_join(thrd_t thread, int* value) {
    return change(RecordKind::ThreadJoined, thread, [&] { return originalC11Join.get()(thread, value); });
}

int pthread_detach(pthread_t thread) noexcept {
    return change(RecordKind::ThreadDetached, thread, [&] { return originalDetach.get()(thread); });
}

int thrd_detach(thrd_t thread) {
    return change(RecordKind::ThreadDetached, thread, [&] { return originalC11Detach.get()(thread); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace heapscape::probe
