// The little that the probe's sources ask of a C library. The program's own may be static, stripped or in the
// middle of anything.

#include <sys/auxv.h>

#include <cstring>

#include "recorder/implant/briefing.h"

using heapscape::implant::briefing;

extern "C" {

void* memcpy(void* to, const void* from, size_t size) noexcept {
    auto* place = static_cast<char*>(to);
    const auto* source = static_cast<const char*>(from);
    constexpr size_t kStep = 16;
    for (; size >= kStep; size -= kStep, place += kStep, source += kStep)
        __builtin_memcpy(place, source, kStep);
    while (size-- != 0) *place++ = *source++;
    return to;
}

void* memmove(void* to, const void* from, size_t size) noexcept {
    auto* place = static_cast<char*>(to);
    const auto* source = static_cast<const char*>(from);
    for (size_t i = 0; i < size; ++i) {
        const size_t at = place < source ? i : size - 1 - i;
        place[at] = source[at];
    }
    return to;
}

void* memset(void* to, int value, size_t size) noexcept {
    for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<char>(value);
    return to;
}

int memcmp(const void* first, const void* second, size_t size) noexcept {
    const auto* left = static_cast<const unsigned char*>(first);
    const auto* right = static_cast<const unsigned char*>(second);
    for (size_t i = 0; i < size; ++i) {
        if (left[i] != right[i]) return left[i] - right[i];
    }
    return 0;
}

size_t strnlen(const char* text, size_t most) noexcept {
    size_t length = 0;
    while (length < most && text[length] != 0) ++length;
    return length;
}

size_t strlen(const char* text) noexcept {
    return strnlen(text, SIZE_MAX / 2);
}

int strncmp(const char* left, const char* right, size_t most) noexcept {
    const size_t length = strnlen(left, most);
    return memcmp(left, right, length < most ? length + 1 : most);
}

int strcmp(const char* left, const char* right) noexcept {
    return memcmp(left, right, strlen(left) + 1);
}

unsigned long getauxval(unsigned long type) noexcept {
    return type < std::size(briefing.auxiliaryVector) ? briefing.auxiliaryVector[type] : 0;
}

int clock_gettime(clockid_t clock, timespec* time) noexcept {
    return heapscape::probe::systemCall(SYS_clock_gettime, clock, time) == 0 ? 0 : -1;
}

// Both glibc and musl keep a thread's descriptor there, near the top of its stack.
pthread_t pthread_self() noexcept {
    return reinterpret_cast<pthread_t>(__builtin_thread_pointer());
}

}  // extern "C"
