// Notices when the program installs a seccomp filter. Attaching a new process takes a memfd and a socket,
// which such a filter may punish with death, so from then on its children are counted and left alone.
#pragma once

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "recorder/probe/image.h"

namespace heapscape::probe {

// Without a filter, these calls only ask what the kernel supports.
inline void noticePrctl(int option, long filter) {
    if (option == PR_SET_SECCOMP && filter != 0) image.sandboxed = true;
}

inline void noticeSystemCall(long number, long first, long third) {
    const auto request = static_cast<int>(first);
    if (number == SYS_prctl) noticePrctl(request, third);
    if (number == SYS_seccomp && request == SECCOMP_SET_MODE_FILTER && third != 0) image.sandboxed = true;
}

}  // namespace heapscape::probe
