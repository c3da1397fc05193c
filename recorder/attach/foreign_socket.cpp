#include "recorder/attach/foreign_socket.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>

namespace heapscape::recorder {
namespace {

constexpr int kSocketType = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;

// Takes CAP_SYS_ADMIN. The thread ends in that namespace.
Descriptor socketByEntering(const ProcessFolder& process) {
    const Descriptor network = process.open("ns/net");
    Descriptor made;
    std::thread([&] {
        if (setns(network.get(), CLONE_NEWNET) == 0) made = Descriptor(socket(AF_UNIX, kSocketType, 0));
    }).join();
    return made;
}

// Takes Linux 5.6. If we die between the two calls, the process keeps the descriptor until it execs.
Descriptor socketByBorrowing(StoppedProcess& stopped, const InjectionCode& code) {
    const Descriptor process(syscall(SYS_pidfd_open, stopped.process().pid(), 0));
    Injection injection(stopped, code);
    const long theirs = injection.call({SYS_socket, {AF_UNIX, kSocketType}, "socket"});
    if (theirs < 0) return {};
    Descriptor ours(syscall(SYS_pidfd_getfd, process.get(), theirs, 0));
    injection.call({SYS_close, {static_cast<uint64_t>(theirs)}, "close"});
    return ours;
}

}  // namespace

Descriptor socketBeside(StoppedProcess& stopped, const InjectionCode& code) {
    if (Descriptor made = socketByEntering(stopped.process())) return made;
    if (Descriptor made = socketByBorrowing(stopped, code)) return made;
    throw Refusal(stopped.process().subject(),
                  "it is in another network namespace, where heapscape may not listen",
                  "run heapscape in that namespace, as a Kubernetes sidecar is, or with CAP_SYS_ADMIN");
}

}  // namespace heapscape::recorder
