#include "allocator/common/message.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "allocator/common/heap.h"
#include "allocator/common/options.h"

namespace heapscape::allocator {
namespace {

void say(const char* format, va_list arguments) {
    char line[320];
    const auto prefix = static_cast<size_t>(snprintf(line, sizeof line, "%s: ", heap::kName));
    vsnprintf(line + prefix, sizeof line - prefix, format, arguments);
    const size_t length = strlen(line);
    line[length] = '\n';
    writeFully(STDERR_FILENO, line, length + 1);
}

}  // namespace

void writeFully(int descriptor, const char* text, size_t length) {
    const KeepErrno keep;
    while (length > 0) {
        // Not write(), where a thread may be cancelled.
        const long written = syscall(SYS_write, descriptor, text, length);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return;
        text += written;
        length -= static_cast<size_t>(written);
    }
}

void complain(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    if (options.abortOnError) abort();
}

void die(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

void dieOfDoubleFree(const void* block) {
    die("double free: %p is already free", block);
}

void dieOfForeignBlock(const void* block) {
    die("invalid pointer: %p was not allocated here, or is already free", block);
}

}  // namespace heapscape::allocator
