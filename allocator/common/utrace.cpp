#include "allocator/common/utrace.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "allocator/common/heap.h"

namespace heapscape::allocator::utrace {

constinit Mutex orderLock;

namespace {

// Absolute, because the program may change directory.
char path[4096 + kMaxPath];

bool append(const char* text) {
    const auto file = static_cast<int>(
        syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
    if (file < 0) return false;
    writeFully(file, text, strlen(text));
    syscall(SYS_close, file);
    return true;
}

}  // namespace

void start() {
    if (!isOn()) return;
    if (options.utrace[0] != '/' && syscall(SYS_getcwd, path, sizeof path - kMaxPath) > 0) strcat(path, "/");
    strcat(path, options.utrace);
    if (append("")) return;
    complain("utrace: cannot write %s (%s)", options.utrace, strerrordesc_np(errno));
    options.utrace[0] = '\0';
}

void Record::begin() {
    orderLock.lock();
    if (kChecked && !holdsEveryLock) --locksHeld;
}

void Record::end() {
    const KeepErrno keep;
    char line[128];
    char* call = line + snprintf(line, 40, "%6d %-8s USER  ", getpid(), heap::kName);
    constexpr size_t kRoom = sizeof line - 40;
    if (released_ == nullptr) {
        snprintf(call, kRoom, "0x%lx = malloc(%zu)\n", addressOf(returned_), size_);
    } else if (size_ == 0 && returned_ == nullptr) {
        snprintf(call, kRoom, "free(0x%lx)\n", addressOf(released_));
    } else {
        snprintf(call, kRoom, "0x%lx = realloc(0x%lx, %zu)\n", addressOf(returned_), addressOf(released_),
                 size_);
    }
    append(line);
    if (kChecked && !holdsEveryLock) ++locksHeld;
    orderLock.unlock();
}

}  // namespace heapscape::allocator::utrace
