// Borrows one thread of a stopped process to make system calls in its name.
//
// The process survives our death at any step. No code is written: the thread runs the C library's own
// "syscall; ret" on a stack that leads into rt_sigreturn, with a frame that holds all its registers and its
// signal mask. Left alone, it so finishes the call and goes back to where it was. At worst, a sleep then ends
// early with EINTR.
#pragma once

#include "recorder/machine/borrowing.h"
#include "recorder/system/seccomp.h"
#include "recorder/system/stopped_process.h"

namespace heapscape::recorder {

// It would not be safe. The process is as it was.
class CannotInject : public Error {
public:
    CannotInject(const std::string& subject, std::string why, const std::string& remedy)
        : Error(subject, why, remedy), cause(std::move(why)) {}

    std::string cause;
};

// The code that an injection runs. It is found in the files, before the pause.
struct InjectionCode {
    Address callAndReturn;
    Address signalReturn;

    // Throws CannotInject.
    static InjectionCode find(const ProcessFolder& process);
};

class Injection {
public:
    // Prefers a thread that waits in a system call. Throws CannotInject.
    Injection(StoppedProcess& stopped, const InjectionCode& code);

    int64_t thread() const { return thread_.id; }
    // Throws CannotInject if a seccomp filter would not let the call through.
    void require(const SystemCall& call) const;
    // Puts bytes for a call's arguments on the thread's stack, for as long as the process is stopped. Throws
    // CannotInject beyond kMostData in all.
    static constexpr Bytes kMostData{8 << 10};
    Address place(std::span<const std::byte> bytes);

    // Returns minus the errno on failure. Afterwards the thread is stopped as before. Throws CannotInject, or
    // Error if the process has died or the call hangs; destroy the StoppedProcess then.
    long call(const SystemCall& call);

    // Calls a function of our own in the process. It must take no lock, need little stack, and return
    // SYS_getpid: the call that the thread then makes tells us that it is done. Throws as call() does.
    void run(Address function, uint64_t argument);

    struct Clone {
        int64_t pid;       // as we see it
        int64_t innerPid;  // as its parent does
    };
    // A child with a copy of the memory and no descriptors, which the tracer holds stopped. Should it
    // ever run, it exits at once. Its end sends no signal, and only reap() collects it. Throws CannotInject.
    Clone clone();
    bool reap(const Clone& clone);

private:
    bool canBorrow(const StoppedThread& thread, std::span<const MapEntry> mappings) const;
    void readFilters();
    long perform(const SystemCall& call, std::optional<int64_t>* child, Address function = {});
    TraceeStop step(int request) const;

    StoppedProcess& stopped_;
    InjectionCode code_;
    StoppedThread thread_;
    SeccompFilters filters_;
    Address dataBottom_;
    Address dataTop_;
};

}  // namespace heapscape::recorder
