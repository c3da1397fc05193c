// Notices when the program installs a seccomp filter. Attaching a new process takes a memfd and a socket,
// which such a filter may punish with death, so from then on its children are counted and left alone.

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "recorder/probe/image.h"
#include "recorder/probe/loader.h"

namespace heapscape::probe {
namespace {

constinit Original<long (*)(long, long, long, long, long, long, long)> originalSyscall("syscall");
constinit Original<int (*)(int, long, long, long, long)> originalPrctl("prctl");

[[gnu::constructor]] void findOriginals() {
    originalSyscall.get();
    originalPrctl.get();
}

// Without a filter, the call only asks what the kernel supports.
void noticeFilter(bool isRequest, long filter) {
    if (isRequest && filter != 0) image.sandboxed = true;
}

}  // namespace

// The labels give these the names of libc's variadic functions, whose arguments are all words.
[[gnu::visibility("default")]] long wrappedSyscall(long number, long a, long b, long c, long d, long e,
                                                   long f) asm("syscall");
[[gnu::visibility("default")]] int wrappedPrctl(int option, long a, long b, long c, long d) asm("prctl");

long wrappedSyscall(long number, long a, long b, long c, long d, long e, long f) {
    const auto request = static_cast<int>(a);
    noticeFilter((number == SYS_seccomp && request == SECCOMP_SET_MODE_FILTER) ||
                     (number == SYS_prctl && request == PR_SET_SECCOMP),
                 c);
    return originalSyscall.get()(number, a, b, c, d, e, f);
}

int wrappedPrctl(int option, long a, long b, long c, long d) {
    noticeFilter(option == PR_SET_SECCOMP, b);
    return originalPrctl.get()(option, a, b, c, d);
}

}  // namespace heapscape::probe
