// The memory that a process image shares with the collector: a header, then one slot for each ring.
// The probe makes it as a sealed memfd and sends it once, with a Hello, over a Unix socket. The collector
// trusts nothing in it. Both sides come from the same build, so none of this is a stable format.
//
// Order. If one call must precede another (a free, and the reuse of its block), the first is published
// before the second is stamped, and has the smaller stamp. So the collector reads the clock, then the
// heads, and merges by stamp up to that reading; a stalled thread holds nobody up.
//
// The gate. A fenced clock read costs more than all the rest of a record, and a shared counter more
// still once two threads are busy. So a thread that finds itself alone puts its id in `gate`, takes one
// stamp, and reuses it while the id stays there. Every thread that takes a stamp then clears another's
// id, and so does the collector between reading the clock and the heads. A block may change hands with no
// barrier, so the clearing is ordered before later stores, and the holder's look after earlier loads.
#pragma once

#include <pthread.h>

#include "formats/note_kind.h"
#include "formats/stack_rate.h"
#include "recorder/probe/patch_answer.h"
#include "recorder/probe/records.h"
#include "recorder/probe/rule_table.h"
#include "recorder/probe/runtimes.h"
#include "recorder/probe/system.h"

namespace heapscape::probe {

constexpr uint64_t kProtocolVersion = 2;

// Holds the fields of Settings in decimal, each followed by a space, and then the libraries that
// `record` put in front of LD_PRELOAD.
constexpr const char* kSettingsVariable = "HEAPSCAPE_RECORD";

struct Settings {
    uint64_t socket;    // its abstract name is "heapscape-" and these eight bytes in hex
    uint64_t token[2];  // proves that the sender could read the environment
    uint64_t collectorUser;
    uint64_t onlyPid;       // 0 to follow children
    uint64_t stacks;        // a StackChoice
    uint64_t cycleCounter;  // 1 if the kernel trusts it across processors; else stamps are CLOCK_MONOTONIC
    uint64_t maxWait;       // nanoseconds that a full ring may hold a thread up
    uint64_t exitWait;      // nanoseconds that exit may wait for a last sample
    uint64_t programPid;    // of the process that `record` started, which waits for `admitted`
    uint64_t keepsSecrets;  // 1 to store command lines, titles and settings unmasked
    uint64_t regions;       // 1 in so many is recorded; with the seed, a RegionSample
    uint64_t regionSeed;
};

enum StackChoice : uint64_t { kNoStacks, kSampledStacks, kAllStacks };

// A stack is taken about once in 32 allocations, and once per 128 KiB.
constexpr StackRate kStackRate{.period = 128 << 10, .bias = (128 << 10) / 32};

struct SocketName {
    constexpr explicit SocketName(uint64_t number) {
        for (unsigned digit = 0; digit < 16; ++digit)
            bytes[11 + digit] = "0123456789abcdef"[number >> 4 * digit & 15];
    }
    char bytes[28] = "\0heapscape-";
};

inline uint64_t readClock(const Settings& settings) {
    return settings.cycleCounter != 0 ? machine::uniqueCycleCount() : raw(monotonicTime());
}

// Start and Stop come from `heapscape start` and `heapscape stop`, without memory.
// Failure says why a process cannot be recorded. Listen comes with a socket, in place of memory, on which the
// collector's name is bound in another network namespace.
enum class Request : uint64_t { Attach, Start, Stop, Failure, Listen };

// A system call that failed. It is false until one has.
struct FailedCall {
    char name[16] = {};
    int64_t error = 0;

    explicit operator bool() const { return error != 0; }
    // Keeps the first failure, and returns whether this result is one.
    bool check(const char* call, long result) {
        if (result >= 0) return false;
        for (size_t i = 0; error == 0 && i + 1 < sizeof name && call[i] != 0; ++i) name[i] = call[i];
        if (error == 0) error = -result;
        return true;
    }
};

constexpr uint64_t kUnknownCalls = UINT64_MAX;

struct Hello {
    uint64_t version = kProtocolVersion;
    uint64_t token[2] = {};
    Request request = Request::Attach;
    uint64_t image = 0;  // unique in the recording
    uint64_t stamp = 0;
    uint64_t pid = 0;  // as the sender knows it
    uint64_t parentPid = 0;
    uint64_t forkedFrom = 0;             // an image, or 0
    uint64_t forkSerial = 0;             // 0 if no fork handlers ran
    uint64_t forkCalls = kUnknownCalls;  // how many calls a parent with one thread had made
    uint64_t awaitsAdmission = 0;        // 1 if the sender waits for `admitted`
    uint64_t network = 0;                // of Listen: the inode of the namespace, or 0 if unknown
    FailedCall failure{};
};

// Filled before the Hello is sent. The strings end in a zero unless they fill their field.
struct Description {
    char allocator[32];
    char version[64];
    char prefix[32];  // of the allocator's names
    char linkedIn[2];
    char arenas[16];
    char maps[16];
    char allocatorPath[1024];
    char mallocOwner[1024];     // set if the program's malloc does not reach the probe
    char extensionOwner[1024];  // set if another allocator's own functions are there to be called
    char extensionNames[32];    // some of those, for a warning
    char executable[4096];
    char settings[4096];
    uint64_t isImplanted;      // 1 for a probe that was copied in
    uint64_t settingsLeftOut;  // for want of room
    uint64_t commandBytes;     // may exceed the field
    char command[256 << 10];
};

enum class Recording : uint32_t { On, Paused, Off };

struct ImageHeader {
    alignas(128) std::atomic<uint32_t> gate;
    // Written by the collector.
    alignas(128) std::atomic<Recording> recording;
    std::atomic<uint32_t> collectorLife;  // a robust futex: the kernel marks it when the collector dies
    std::atomic<uint32_t> unloadsSeen;    // the rules are good only while this equals the probe's count
    std::atomic<uint32_t> admitted;       // the trace would open if the collector died now
    std::atomic<uint32_t> exitAnswered;
    std::atomic<uint32_t> imageHasGone;  // by exit, kill or exec; set before `recording` goes Off
    std::atomic<uint8_t> stackThinning;  // for sampled stacks from now on
    // Set by the collector, cleared by the probe.
    std::atomic<uint32_t> countersWanted;
    alignas(128) std::atomic<uint32_t> collectorAsleep;
    // Written by the probe.
    alignas(128) std::atomic<uint32_t> rings;
    std::atomic<uint32_t> writersWaiting;  // for room in their rings
    std::atomic<uint32_t> exiting;
    std::atomic<uint32_t> execsUnderWay;
    std::atomic<uint32_t> unrecordedChildren;  // forked, but not attached
    std::atomic<uint32_t> withdrew;  // an implant has stopped, since the program installs a seccomp filter
    std::atomic<uint32_t> programsSpawned;  // by posix_spawn or vfork, so each owes the collector a Hello
    std::atomic<uint64_t> lostWithoutRing;
    std::atomic<uint64_t> nanosecondsWaited;  // for room in the rings, by all threads together

    Description description;
    RuleTable rules;
    Runtimes runtimes;
    PatchAnswer patchAnswer;

    bool collectorIsDead() const { return (collectorLife & FUTEX_OWNER_DIED) != 0; }
    // A child may first run after its parent has gone, and Off then means only that the parent ended.
    bool followsChildren() const { return recording != Recording::Off || imageHasGone != 0; }
};

// One frame of a thread's last stack; see stack_walk.cpp.
struct WalkedFrame {
    uintptr_t sp;
    uintptr_t pc;
    uintptr_t fp;          // 0 unless stepping out of this frame needs it
    uintptr_t fpSlot;      // where on the stack fp was saved; 0 if it was still in its register
    uint32_t returnWords;  // of its rule
};

enum class RingUse : uint32_t { Free, Claimed, Owned };

// Head and tail count words and never wrap. A record starts at its position modulo the capacity and runs
// straight on, into spare room past the end if need be. What lies below the head is complete.
struct Ring {
    alignas(128) std::atomic<uint64_t> head;
    std::atomic<uint64_t> lost;
    alignas(128) std::atomic<uint64_t> tail;
    std::atomic<uint32_t> writerAsleep;
    alignas(128) std::atomic<RingUse> use;  // the collector frees it, once `life` shows its thread gone
    pthread_mutex_t life;                   // robust, and held by that thread for good

    // The probe's own.
    alignas(128) uint64_t backedWords;
    WalkedFrame lastStack[kMaxStackDepth];  // outermost first
    WalkedFrame newFrames[kMaxStackDepth];  // innermost first
    uint64_t runtimeFrames[kMaxRuntimeWords];
    PythonMemory python;

    uint64_t* words() { return reinterpret_cast<uint64_t*>(this + 1); }
};

constexpr uint32_t kMaxRings = 32768;
constexpr uint32_t kMaxRecordWords = (192 << 10) / sizeof(uint64_t);

// A ring must hold what a busy thread writes while the collector waits for a processor. The first ones are
// larger, since most programs allocate mostly on a few threads.
constexpr uint32_t kLargeRings = 5;
constexpr uint64_t ringWords(uint32_t index) {
    return (index == 0 ? 4 << 20 : index < kLargeRings ? 2 << 20 : 512 << 10) / sizeof(uint64_t);
}
// Parts of the file are mapped one by one, so each is a multiple of every page size.
constexpr size_t roundedForMapping(size_t bytes) {
    constexpr size_t kLargestPage = 64 << 10;
    return (bytes + kLargestPage - 1) / kLargestPage * kLargestPage;
}
constexpr size_t slotBytes(uint32_t index) {
    return roundedForMapping(sizeof(Ring) + (ringWords(index) + kMaxRecordWords) * sizeof(uint64_t));
}
constexpr size_t slotOffset(uint32_t index) {
    size_t offset = roundedForMapping(sizeof(ImageHeader));
    uint32_t before = 0;
    for (; before < index && before < kLargeRings; ++before) offset += slotBytes(before);
    return offset + (index - before) * slotBytes(kLargeRings);
}

// Wakes the collector, unless it is awake.
inline void ringDoorbell(ImageHeader& header) {
    if (header.collectorAsleep.exchange(0) != 0) wakeAll(header.collectorAsleep);
}

}  // namespace heapscape::probe
