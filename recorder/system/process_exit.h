// Whether a process that need not be our child has ended.
#pragma once

#include <poll.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

// Whether it has ended, and its parent has not waited for it. A first thread that ends alone is a zombie too.
inline bool isZombie(int64_t pid) {
    const std::string status = Descriptor::reading("/proc/" + std::to_string(pid) + "/status").contents();
    return status.find("\nState:\tZ") != std::string::npos &&
           status.find("\nThreads:\t1\n") != std::string::npos;
}

// `process` is its pidfd, which kernels before 5.3 do not have. One that we may not signal still runs.
inline bool hasExited(const Descriptor& process, int64_t pid) {
    if (pollfd exit{process.get(), POLLIN, 0}; process) return poll(&exit, 1, 0) > 0;
    return (kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) || isZombie(pid);
}

}  // namespace heapscape::recorder
