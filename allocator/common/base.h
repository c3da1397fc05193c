// Small things that every part of the allocators needs.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

#define HS_INLINE inline __attribute__((always_inline))
#define HS_EXPORT __attribute__((visibility("default")))
// On a declaration of shared data: lets the fast paths reach it without the global offset table.
#define HS_HIDDEN __attribute__((visibility("hidden")))

namespace heapscape::allocator {

#ifdef HEAPSCAPE_CHECKED
constexpr bool kChecked = true;  // the heap verifies its invariants as it goes
#else
constexpr bool kChecked = false;
#endif

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kCacheLine = 64;
constexpr unsigned kAddressBits = 48;
// Larger requests fail at once, so no sum of a size and an alignment can overflow.
constexpr size_t kLargestRequest = size_t{1} << (kAddressBits - 1);

constexpr bool isPowerOfTwo(size_t value) {
    return value != 0 && (value & (value - 1)) == 0;
}
constexpr size_t roundUp(size_t value, size_t powerOfTwo) {
    return (value + powerOfTwo - 1) & ~(powerOfTwo - 1);
}
constexpr unsigned floorLog2(size_t value) {
    return 63 - static_cast<unsigned>(__builtin_clzl(value));
}
constexpr unsigned lowestBit(uint64_t word) {
    return static_cast<unsigned>(__builtin_ctzl(word));
}
// <algorithm> would be most of each file's compile time.
constexpr size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}
constexpr size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

HS_INLINE uintptr_t addressOf(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer);
}

// A value that is read without a lock. Storing publishes what was written before.
template <typename T>
class Shared {
public:
    T load() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }
    void store(T value) { __atomic_store_n(&value_, value, __ATOMIC_RELEASE); }
    T exchange(T value) { return __atomic_exchange_n(&value_, value, __ATOMIC_ACQ_REL); }
    bool replace(T expected, T value) {
        return __atomic_compare_exchange_n(&value_, &expected, value, false, __ATOMIC_ACQ_REL,
                                           __ATOMIC_ACQUIRE);
    }
    T add(T amount) { return __atomic_add_fetch(&value_, amount, __ATOMIC_RELAXED); }
    T subtract(T amount) { return __atomic_sub_fetch(&value_, amount, __ATOMIC_RELAXED); }

private:
    T value_{};
};

// Goes round every system call: only a failed request may change errno.
class KeepErrno {
public:
    KeepErrno() = default;
    KeepErrno(const KeepErrno&) = delete;
    ~KeepErrno() { errno = saved_; }

private:
    int saved_ = errno;
};

}  // namespace heapscape::allocator
