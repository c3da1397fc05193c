// All that the recorder knows about the processor: x86-64.
// System calls are made directly, so they leave errno alone, are no cancellation points, and cannot be
// interposed by the program.
#pragma once

#include <sys/syscall.h>

#include <cstdint>

#ifndef __x86_64__
#error "The recorder runs on x86-64 only: port this file and collector/stack_copy.cpp."
#endif

namespace heapscape::machine {

constexpr unsigned kAddressBits = 47;
constexpr uintptr_t kWord = sizeof(uintptr_t);
// Protection never changes within this many aligned bytes, whatever the page size.
constexpr uintptr_t kProtectionGranule = 4096;

constexpr const char* kMuslLoader = "/lib/ld-musl-x86_64.so.1";

// DWARF's register numbers.
constexpr int kFramePointer = 6;
constexpr int kStackPointer = 7;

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

// Returns minus the errno on failure.
template <typename... Arguments>
long systemCall(long number, Arguments... arguments) {
    return rawSystemCall(number, (long)arguments...);
}

// What pthread_self() gives: the C library keeps a thread's descriptor where the thread pointer points.
inline uintptr_t threadIdentity() {
    return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
}

constexpr bool isFork(long number) {
    return number == SYS_fork;
}

// Read only after every earlier instruction has completed.
inline uint64_t cycleCounter() {
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return uint64_t{high} << 32 | low;
}

// Where a C library may keep a thread's id, from its thread pointer: musl 1.2, musl 1.1 and glibc. In this
// order, no other field is mistaken for it.
constexpr intptr_t kThreadIdOffsets[] = {0x30, 0x38, 0x2d0};

// The same pointer, but a load through it cannot start before `value` is known.
template <typename T>
T* onceKnown(T* pointer, uint64_t value) {
    asm("and $0, %0" : "+r"(value) : : "cc");
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + value);
}

}  // namespace heapscape::machine
