#include "recorder/probe/cloning.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recorder/probe/environment.h"
#include "recorder/probe/hand_over.h"
#include "recorder/probe/image.h"
#include "recorder/probe/loader.h"

namespace heapscape::probe {
namespace {

constexpr long kClone3 = 435;  // on every processor

constinit Original<int (*)(int (*)(void*), void*, int, void*, void*, void*, void*)> originalClone("clone");
constinit Original<int (*)(int)> originalUnshare("unshare");
constinit Original<int (*)(int, int)> originalSetns("setns");
constinit Original<pid_t (*)()> originalBareFork("_Fork");

[[gnu::constructor]] void findCloningOriginals() {
    originalClone.get();
    originalUnshare.get();
    originalSetns.get();
    originalBareFork.get();
}

bool makesProcess(long number) {
    return number == SYS_clone || number == kClone3 || machine::isFork(number);
}

uint64_t flagsOf(long number, long first, long second) {
    if (number == SYS_setns)
        return static_cast<int>(second) == 0 ? CLONE_NEWNET : static_cast<unsigned>(second);
    if (number == kClone3)
        return isReadable(static_cast<uintptr_t>(first)) ? *reinterpret_cast<const uint64_t*>(first) : 0;
    return machine::isFork(number) ? 0 : static_cast<uint64_t>(first);
}

// If the name is taken, the collector has this namespace already.
void listenHere(long connection) {
    const long socket = systemCall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const SocketAddress name(image.settings.socket);
    if (systemCall(SYS_bind, socket, &name.address, name.length) == 0 &&
        systemCall(SYS_listen, socket, SOMAXCONN) == 0) {
        struct stat network {};
        systemCall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/net", &network, 0);
        sendHello(connection, image.settings, {.request = Request::Listen, .network = network.st_ino},
                  static_cast<int>(socket));
    } else {
        systemCall(SYS_close, connection);
    }
    if (socket >= 0) systemCall(SYS_close, socket);
}

struct ChildStart {
    int (*function)(void*);
    void* argument;
    Passage passage;
};

int startChild(void* start) {
    const ChildStart& child = *static_cast<const ChildStart*>(start);
    child.passage.finish(0);
    return child.function(child.argument);
}

}  // namespace

// A child on another stack, or on ours, could not return through a wrapper.
bool Passage::isNeededFor(long number, long first, long second) {
    if (number == SYS_clone && second != 0) return false;
    return makesProcess(number) ? (flagsOf(number, first, second) & CLONE_VM) == 0
                                : number == SYS_unshare || number == SYS_setns;
}

Passage::Passage(long number, long first, long second) : makesProcess_(makesProcess(number)) {
    const uint64_t flags = flagsOf(number, first, second);
    sharesMemory_ = makesProcess_ && (flags & CLONE_VM) != 0;
    sharesDescriptors_ = makesProcess_ && (flags & CLONE_FILES) != 0;
    // A child that shares our memory and runs beside us could not be told anything.
    const bool canTell = !sharesMemory_ || (flags & CLONE_VFORK) != 0;
    if ((flags & CLONE_NEWNET) != 0 && canTell && loadSettings() && !image.off && !image.sandboxed)
        connection_ = connectToCollector(image.settings);
}

void Passage::finish(long result) const {
    if (result == 0 && makesProcess_ && !sharesMemory_) noticeFork();
    if (connection_ < 0) return;
    if (result == 0) {
        listenHere(connection_);
    } else if (result < 0 || !sharesDescriptors_) {
        systemCall(SYS_close, connection_);
    }
}

// The label gives it the name of libc's variadic function, whose further arguments are all words.
[[gnu::visibility("default")]] int wrappedClone(int (*function)(void*), void* stack, int flags,
                                                void* argument, void* parentId, void* threadPointer,
                                                void* childId) asm("clone");

int wrappedClone(int (*function)(void*), void* stack, int flags, void* argument, void* parentId,
                 void* threadPointer, void* childId) {
    if (function == nullptr || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
        return originalClone.get()(function, stack, flags, argument, parentId, threadPointer, childId);
    ChildStart child{function, argument, Passage(SYS_clone, static_cast<unsigned>(flags), 0)};
    const int result =
        originalClone.get()(startChild, stack, flags, &child, parentId, threadPointer, childId);
    child.passage.finish(result);
    return result;
}

#pragma GCC visibility push(default)
extern "C" {

int unshare(int flags) noexcept {
    const Passage passage(SYS_unshare, flags, 0);
    const int result = originalUnshare.get()(flags);
    passage.finish(result);
    return result;
}

int setns(int descriptor, int kinds) noexcept {
    const Passage passage(SYS_setns, descriptor, kinds);
    const int result = originalSetns.get()(descriptor, kinds);
    passage.finish(result);
    return result;
}

// From glibc 2.34.
pid_t _Fork() noexcept {
    const pid_t result = originalBareFork.get() != nullptr ? originalBareFork.get()() : fork();
    if (result == 0) noticeFork();
    return result;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace heapscape::probe
