// A process whose threads stand still, from the constructor until resume() or the destructor.
//
// The process cannot tell: a system call that the stop broke off is made again, and no signal is sent or
// lost. If we die, the kernel lets it go on. PTRACE_O_EXITKILL is never set on it.
#pragma once

#include <csignal>

#include "recorder/machine/registers.h"
#include "recorder/system/access.h"
#include "recorder/system/tracer.h"

namespace heapscape::recorder {

struct StoppedThread {
    int64_t id = 0;
    Registers registers;
    std::optional<Registers> asBroken{};  // see Registers::repeatBrokenCall()
};

// Some thread did not stop in the time given. The process runs on.
class StopTimedOut : public Error {
public:
    StopTimedOut(const std::string& subject, std::string why)
        : Error(subject, why, "try again, or allow a longer pause"), cause(std::move(why)) {}

    std::string cause;
};

class StoppedProcess {
public:
    // Throws Refusal or StopTimedOut. With `only`, the other threads run on.
    StoppedProcess(const ProcessFolder& process, Nanoseconds patience, std::optional<int64_t> only = {});
    // Of a process with one thread that execs once `letGo` is called: before its new program's first
    // instruction. Throws Refusal, without calling that if it cannot be traced.
    StoppedProcess(const ProcessFolder& process, const std::function<void()>& letGo);
    ~StoppedProcess();
    StoppedProcess(const StoppedProcess&) = delete;
    StoppedProcess& operator=(const StoppedProcess&) = delete;

    const ProcessFolder& process() const { return process_; }
    const Descriptor& memory() const { return memory_; }  // for reading and writing
    const std::vector<StoppedThread>& threads() const { return threads_; }
    // By SIGSTOP or the like. It stays so afterwards.
    bool isSuspended() const { return isSuspended_; }
    // Every ptrace request must be made through this.
    const std::shared_ptr<Tracer>& tracer() const { return tracer_; }

    void setRegisters(int64_t thread, const Registers& registers);

    // Lets these threads run for a moment. Throws as the constructor does; destroy the object then.
    void advance(std::span<const int64_t> threads, Nanoseconds patience);

    // Since the first thread was told to stop, and until the last was let go.
    Nanoseconds pause() const;
    void resume();

private:
    void ignoreSuspension();
    std::vector<int64_t> seizeNewThreads(std::vector<int64_t>& seen, std::optional<int64_t> only);
    void leadBackIntoCall(const StoppedThread& thread) const;
    void stopThreads(std::vector<int64_t> threads, Deadline deadline);
    void awaitThread(int64_t thread, Deadline deadline, std::string_view earlierCall = {});

    const ProcessFolder& process_;
    Descriptor memory_;
    std::shared_ptr<Tracer> tracer_ = std::make_shared<Tracer>();
    std::vector<StoppedThread> threads_;
    bool isSuspended_ = false;
    Deadline stoppedAt_;
    std::optional<Deadline> resumedAt_;
    struct sigaction onSuspend_ {};
};

}  // namespace heapscape::recorder
