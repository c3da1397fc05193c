// x86-64, as ../machine.h describes it.
#pragma once

#include <sys/syscall.h>

#include <cstdint>

namespace heapscape::machine {

constexpr unsigned kAddressBits = 47;
constexpr const char* kCounterClockSource = "tsc";
constexpr const char* kWhyNoPatching = nullptr;
constexpr const char* kMuslLoader = "/lib/ld-musl-x86_64.so.1";

constexpr int kFramePointer = 6;
constexpr int kStackPointer = 7;
constexpr int kProgramCounter = 16;

// A call puts the return address at the very top of the frame.
constexpr unsigned kRuleBaseBits = 19;
constexpr unsigned kRuleReturnBits = 0;
constexpr unsigned kRuleSavedBits = 8;

inline long rawSystemCall(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                          long f = 0) {
    long result = number;
    register long r10 asm("r10") = d;
    register long r8 asm("r8") = e;
    register long r9 asm("r9") = f;
    asm volatile("syscall"
                 : "+a"(result)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return result;
}

// The C library keeps a thread's descriptor where the thread pointer points.
inline uintptr_t threadIdentity() {
    return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
}

constexpr uintptr_t kSelfPointerAt = 0;
constexpr uintptr_t kSelfPointerTo = 0;

constexpr bool isFork(long number) {
    return number == SYS_fork;
}

constexpr uintptr_t withoutSignature(uintptr_t returnAddress) {
    return returnAddress;
}

inline uint64_t cycleCounter() {
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return uint64_t{high} << 32 | low;
}

// It ticks many times while one processor learns anything of another.
inline uint64_t uniqueCycleCount() {
    return cycleCounter();
}

inline void awaitInstructions() {
    __builtin_ia32_lfence();
}

// The processor keeps both orders by itself.
inline void orderLoads() {}
inline void orderStores() {}

// Where a C library may keep a thread's id, from its thread pointer: musl 1.2, musl 1.1 and glibc. In this
// order, no other field is mistaken for it.
constexpr intptr_t kThreadIdOffsets[] = {0x30, 0x38, 0x2d0};

template <typename T>
T* onceKnown(T* pointer, uint64_t value) {
    asm("and $0, %0" : "+r"(value) : : "cc");
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + value);
}

}  // namespace heapscape::machine
