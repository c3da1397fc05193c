#include "recorder/launch/signal_witness.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

namespace heapscape::recorder {
namespace {

// A service manager signals its processes one after another.
constexpr timespec kPatience{0, 20'000'000};
constexpr timeval kAnswerTimeout{1, 0};

void closeFrom(unsigned first) {
    if (close_range(first, ~0U, 0) == 0) return;
    // Linux before 5.9. The limit on descriptors may be a billion, so only those that are open are closed.
    const int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    alignas(dirent64) char entries[4096];
    for (ssize_t size = 0; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
            const auto number = static_cast<int>(std::strtol(entry->d_name, nullptr, 10));
            if (number >= static_cast<int>(first) && number != folder) close(number);
            at += entry->d_reclen;
        }
    }
    close(folder);
}

[[noreturn]] void answerQuestions(int line) {
    // Under another name, so that `pkill heapscape` counts as a signal to `record` alone.
    prctl(PR_SET_NAME, "signal-witness");
    dup2(line, 0);
    closeFrom(1);
    for (int number = 0; recv(0, &number, sizeof number, 0) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        const int received = sigtimedwait(&only, nullptr, &kPatience);
        send(0, &received, sizeof received, MSG_NOSIGNAL);
    }
    _exit(0);
}

}  // namespace

void SignalWitness::start() {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return;
    line_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    setsockopt(line_.get(), SOL_SOCKET, SO_RCVTIMEO, &kAnswerTimeout, sizeof kAnswerTimeout);
    // A fork with no exit signal, which waitpid does not count among the children.
    if (syscall(SYS_clone, 0, nullptr, nullptr, nullptr, 0) == 0) {
        line_ = {};
        answerQuestions(theirs.get());
    }
}

bool SignalWitness::alsoReceived(int number) {
    int received = 0;
    if (send(line_.get(), &number, sizeof number, MSG_NOSIGNAL) != sizeof number ||
        recv(line_.get(), &received, sizeof received, 0) != sizeof received) {
        line_ = {};
    }
    return received == number;
}

}  // namespace heapscape::recorder
