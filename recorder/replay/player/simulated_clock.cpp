#include "recorder/replay/player/simulated_clock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "recorder/probe/loader.h"

namespace heapscape::replay::simulated_clock {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr size_t kMaxAlarms = 1024;

// Belongs to the thread that took it. Others read it only while it is set, and that thread asleep.
struct Alarm {
    std::atomic<bool> taken;
    std::atomic<bool> set;  // changes under `mutex`
    pthread_cond_t* condition;
    pthread_mutex_t* mutex;
    uint64_t deadline;
};

Alarm alarms[kMaxAlarms];
Stage* simulating;
uint64_t calendarStart;
uint64_t monotonicStart;

// The next definition in load order is the kernel's, which sets no errno.
template <typename Function>
Function inLibc(std::atomic<Function>& known, const char* name) {
    if (known == nullptr) {
        const link_map* libc = probe::findFrom(probe::firstObject(), "gnu_get_libc_version").object;
        known = probe::findIn(libc, name).as<Function>();
    }
    return known;
}

int readRealClock(clockid_t id, timespec* time) {
    static std::atomic<int (*)(clockid_t, timespec*)> original;
    // Before 2.31, glibc's crashes until the library has been initialised, which also sets `environ`.
    if (environ == nullptr) return static_cast<int>(syscall(SYS_clock_gettime, id, time));
    return inLibc(original, "clock_gettime")(id, time);
}

uint64_t nanosecondsIn(const timespec& time) {
    constexpr time_t kLatest = UINT64_MAX / kSecond - 1;
    return static_cast<uint64_t>(std::clamp<time_t>(time.tv_sec, 0, kLatest)) * kSecond +
           static_cast<uint64_t>(time.tv_nsec);
}

uint64_t realTime(clockid_t id) {
    timespec time{};
    readRealClock(id, &time);
    return nanosecondsIn(time);
}

int readClock(clockid_t id, timespec* time) {
    const bool isCalendar = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE;
    const bool isMonotonic =
        id == CLOCK_MONOTONIC || id == CLOCK_MONOTONIC_COARSE || id == CLOCK_MONOTONIC_RAW;
    if (simulating == nullptr || !(isCalendar || isMonotonic)) return readRealClock(id, time);
    const uint64_t now = (isCalendar ? calendarStart : monotonicStart) + raw(simulating->clock.load());
    *time = {static_cast<time_t>(now / kSecond), static_cast<long>(now % kSecond)};
    return 0;
}

// A condition variable does not tell which clock it uses, but the two lie decades apart.
Nanoseconds dueTime(const Alarm& alarm) {
    const uint64_t start = alarm.deadline > calendarStart / 2 ? calendarStart : monotonicStart;
    return Nanoseconds{alarm.deadline - std::min(alarm.deadline, start)};
}

int waitUntil(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
    static std::atomic<int (*)(pthread_cond_t*, pthread_mutex_t*, const timespec*)> original;
    const auto waitReally = inLibc(original, "pthread_cond_timedwait");
    if (simulating == nullptr) return waitReally(condition, mutex, deadline);
    Alarm* alarm = std::ranges::find_if(alarms, [](Alarm& one) { return !one.taken.exchange(true); });
    if (alarm == std::end(alarms)) return waitReally(condition, mutex, deadline);
    alarm->condition = condition;
    alarm->mutex = mutex;
    alarm->deadline = nanosecondsIn(*deadline);
    alarm->set = true;
    const int result = pthread_cond_wait(condition, mutex);
    const bool rang = !alarm->set.exchange(false);
    alarm->taken = false;
    return rang ? ETIMEDOUT : result;
}

void ring(Alarm& alarm) {
    pthread_mutex_t* mutex = alarm.mutex;
    pthread_mutex_lock(mutex);
    if (alarm.set.exchange(false)) pthread_cond_broadcast(alarm.condition);
    pthread_mutex_unlock(mutex);
}

}  // namespace

void start(Stage& stage) {
    if (!stage.setup.simulatesClock) return;
    calendarStart = realTime(CLOCK_REALTIME);
    monotonicStart = std::max(realTime(CLOCK_MONOTONIC), realTime(CLOCK_MONOTONIC_RAW));
    simulating = &stage;
}

void advance() {
    Stage& stage = *simulating;
    const Nanoseconds soonest = stage.clock.load() + milliseconds(1);  // even if deadlines stay in the past
    Nanoseconds next = stage.clockTarget;
    for (const Alarm& alarm : alarms) {
        if (alarm.set) next = std::min(next, std::max(dueTime(alarm), soonest));
    }
    stage.clock = next;
    for (Alarm& alarm : alarms) {
        if (alarm.set && dueTime(alarm) <= next) ring(alarm);
    }
}

}  // namespace heapscape::replay::simulated_clock

#pragma GCC visibility push(default)
extern "C" {

int clock_gettime(clockid_t id, timespec* time) noexcept {
    return heapscape::replay::simulated_clock::readClock(id, time);
}

// Under a name of its own, since glibc declared another type for the zone before 2.31.
int simulatedTimeOfDay(timeval* time, void* zone) noexcept __asm__("gettimeofday");
int simulatedTimeOfDay(timeval* time, void* /*zone*/) noexcept {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    *time = {now.tv_sec, now.tv_nsec / 1000};
    return 0;
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
    return heapscape::replay::simulated_clock::waitUntil(condition, mutex, deadline);
}

}  // extern "C"
#pragma GCC visibility pop
