// What mallctl can read, set and do: one table of names and handlers.
#pragma once

#include <cstring>
#include <span>

#include "allocator/common/options.h"

namespace heapscape::allocator {

// One call. Its functions give 0 or the error for mallctl to return.
struct ControlCall {
    size_t indexes[2];  // the numbers that stand for '#' in the name
    void* oldValue;
    size_t* oldLength;
    const void* newValue;
    size_t newLength;

    bool writes() const { return newValue != nullptr; }

    template <typename T>
    int give(T value) const {
        if (oldValue == nullptr || oldLength == nullptr) return 0;
        if (*oldLength != sizeof value) return EINVAL;
        memcpy(oldValue, &value, sizeof value);
        return 0;
    }
    template <typename T>
    int readOnly(T value) const {
        return writes() ? EPERM : give(value);
    }
    template <typename T>
    int take(T& value) const {
        if (!writes() || newLength != sizeof value) return EINVAL;
        memcpy(&value, newValue, sizeof value);
        return 0;
    }
};

// When a call may change the heap, which a trace should show.
enum class Tunes : uint8_t { Never, WhenWritten, Always };

struct Control {
    const char* name;
    int (*handle)(const ControlCall&);
    Tunes tunes = Tunes::Never;
};

std::span<const Control> controlTable();
int readOption(const Option& option, const ControlCall& call);
// Empties this thread's cache and purges every arena. True if memory went back.
bool trimHeap();

}  // namespace heapscape::allocator
