// AArch64, as ../machine.h describes it.
#pragma once

#include <pthread.h>

#include <cstdint>

namespace heapscape::machine {

constexpr unsigned kAddressBits = 48;
constexpr const char* kCounterClockSource = "arch_sys_counter";
constexpr const char* kWhyNoPatching = "Heapscape cannot patch or clone a process on AArch64";
constexpr const char* kMuslLoader = "/lib/ld-musl-aarch64.so.1";

constexpr int kFramePointer = 29;
constexpr int kStackPointer = 31;
constexpr int kProgramCounter = 32;

// GCC saves the return address at the bottom of the frame and Clang at the top, with the frame pointer next.
constexpr unsigned kRuleBaseBits = 13;
constexpr unsigned kRuleReturnBits = 12;
constexpr unsigned kRuleSavedBits = 1;

inline long rawSystemCall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                          long f = 0) {
    register long x8 asm("x8") = number;
    register long x0 asm("x0") = a;
    register long x1 asm("x1") = b;
    register long x2 asm("x2") = c;
    register long x3 asm("x3") = d;
    register long x4 asm("x4") = e;
    register long x5 asm("x5") = f;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

inline uintptr_t threadIdentity() {
    return pthread_self();
}

// The first block of the values of pthread_setspecific().
constexpr uintptr_t kSelfPointerAt = 784;
constexpr uintptr_t kSelfPointerTo = 272;

// There is only clone().
constexpr bool isFork(long) {
    return false;
}

// XPACLRI, which a processor that cannot sign skips.
inline uintptr_t withoutSignature(uintptr_t returnAddress) {
    register uintptr_t x30 asm("x30") = returnAddress;
    asm("hint 7" : "+r"(x30));
    return x30;
}

inline uint64_t cycleCounter() {
    uint64_t count = 0;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(count) : : "memory");
    return count;
}

// The counter may tick as seldom as every 40 ns, in which a block can pass from one thread to another. So
// this waits for the next tick. Reading it is no access to memory, and only DSB orders it after those.
inline uint64_t uniqueCycleCount() {
    asm volatile("dsb ish" : : : "memory");
    const uint64_t first = cycleCounter();
    uint64_t next = first;
    while (next == first) next = cycleCounter();
    return next;
}

inline void awaitInstructions() {
    asm volatile("isb" : : : "memory");
}

inline void orderLoads() {
    asm volatile("dmb ishld" : : : "memory");
}

inline void orderStores() {
    asm volatile("dmb ishst" : : : "memory");
}

// EOR keeps the dependency, which AND with the zero register need not.
template <typename T>
T* onceKnown(T* pointer, uint64_t value) {
    asm("eor %0, %0, %0" : "+r"(value));
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + value);
}

}  // namespace heapscape::machine
