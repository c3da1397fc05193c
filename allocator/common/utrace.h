// The option utrace. Linux has no utrace(2), so each call is appended to a file as the line that
// FreeBSD's kdump would print, which `heapscape import` and mtrgraph read. It is a debugging aid: the file
// is opened for each line, so that a program which closes descriptors comes to no harm.
#pragma once

#include "allocator/common/mutex.h"
#include "allocator/common/options.h"

namespace heapscape::allocator::utrace {

// Keeps the lines in the order of the calls. The one lock that is held over others and over system calls.
extern HS_HIDDEN Mutex orderLock;

void start();
inline bool isOn() {
    return options.utrace[0] != '\0';
}

// Lives for the whole of one call: returned = realloc(released, size).
class Record {
public:
    Record(const void* released, size_t size) : released_(released), size_(size) {
        if (isOn()) begin();
    }
    Record(const Record&) = delete;
    ~Record() {
        if (isOn()) end();
    }

    void* returning(void* block) { return returned_ = block; }

private:
    void begin();
    void end();

    const void* released_;
    size_t size_;
    void* returned_ = nullptr;
};

}  // namespace heapscape::allocator::utrace
