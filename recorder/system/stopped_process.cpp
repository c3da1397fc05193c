#include "recorder/system/stopped_process.h"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <map>

namespace heapscape::recorder {
namespace {

constexpr std::chrono::microseconds kMoment{20};
constexpr std::chrono::seconds kLongestExec{60};
constexpr std::chrono::seconds kLongestWayBack{10};

// By the text of its `syscall` file, which begins with the call's number, or with "running".
bool failsIfStopped(const std::string& text) {
    constexpr long kRestarted[] = {
        SYS_futex,    SYS_nanosleep, SYS_clock_nanosleep, SYS_restart_syscall, SYS_ppoll,
        SYS_pselect6, SYS_wait4};
    return !text.empty() && std::isdigit(text[0]) != 0 &&
           std::ranges::count(kRestarted, std::stol(text)) == 0;
}

}  // namespace

StoppedProcess::StoppedProcess(const ProcessFolder& process, Nanoseconds patience,
                               std::optional<int64_t> only)
    : process_(process), memory_(openMemory(process, O_RDWR)) {
    ignoreSuspension();
    try {
        tracer_->run([&] {
            const Deadline deadline =
                std::chrono::steady_clock::now() + std::chrono::nanoseconds(raw(patience));
            std::vector<int64_t> seen;
            // A thread may start another until it has stopped.
            for (size_t known = SIZE_MAX; known != seen.size();) {
                known = seen.size();
                stopThreads(seizeNewThreads(seen, only), deadline);
            }
        });
        if (threads_.empty()) throw Refusal(process_.subject(), "it has exited", "give a process that runs");
    } catch (const Error&) {
        resume();
        throw;
    }
}

StoppedProcess::StoppedProcess(const ProcessFolder& process, const std::function<void()>& letGo)
    : process_(process) {
    tracer_->run([&] {
        const auto id = static_cast<pid_t>(process.pid());
        if (ptrace(PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) != 0)
            throw explainRefusal(process.subject(), AccessFacts::of(process));
        letGo();
        const Deadline deadline = std::chrono::steady_clock::now() + kLongestExec;
        std::optional<TraceeStop> stop = awaitStop(id, deadline);
        for (; stop && stop->kind != TraceeStop::Kind::Gone && stop->event != PTRACE_EVENT_EXEC;
             stop = awaitStop(id, deadline))
            ptrace(PTRACE_CONT, id, 0, stop->kind == TraceeStop::Kind::Signal ? stop->signal : 0);
        stoppedAt_ = std::chrono::steady_clock::now();
        // That stop is still inside the call, which would overwrite a register.
        if (stop && ptrace(PTRACE_INTERRUPT, id, 0, 0) == 0 && ptrace(PTRACE_CONT, id, 0, 0) == 0)
            awaitThread(id, deadline);
        if (threads_.empty())
            throw Refusal(process.subject(), "it did not start", "try it without heapscape");
        memory_ = openMemory(process, O_RDWR);
    });
    ignoreSuspension();
}

StoppedProcess::~StoppedProcess() {
    resume();
}

// Ctrl+Z would freeze the process along with us.
void StoppedProcess::ignoreSuspension() {
    struct sigaction ignore {};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGTSTP, &ignore, &onSuspend_);
}

void StoppedProcess::advance(std::span<const int64_t> threads, Nanoseconds patience) {
    tracer_->run([&] {
        const Deadline deadline = std::chrono::steady_clock::now() + std::chrono::nanoseconds(raw(patience));
        std::vector<int64_t> seen;
        for (const StoppedThread& thread : threads_) seen.push_back(thread.id);
        std::ranges::sort(seen);
        std::erase_if(threads_,
                      [&](const StoppedThread& it) { return std::ranges::count(threads, it.id) != 0; });
        for (const int64_t thread : threads) ptrace(PTRACE_CONT, static_cast<pid_t>(thread), 0, 0);
        std::this_thread::sleep_for(kMoment);
        for (std::vector<int64_t> running(threads.begin(), threads.end()); !running.empty();
             running = seizeNewThreads(seen, std::nullopt))
            stopThreads(running, deadline);
    });
}

// Seizing alone does not disturb a thread, so none is interrupted unless all can be had.
std::vector<int64_t> StoppedProcess::seizeNewThreads(std::vector<int64_t>& seen,
                                                     std::optional<int64_t> only) {
    std::vector<int64_t> seized;
    const std::vector<int64_t> earlier = seen;
    for (const int64_t thread : process_.threads()) {
        if (thread != only.value_or(thread) || std::ranges::binary_search(earlier, thread)) continue;
        seen.push_back(thread);
        if (ptrace(PTRACE_SEIZE, static_cast<pid_t>(thread), 0, PTRACE_O_TRACESYSGOOD) == 0) {
            seized.push_back(thread);
        } else if (errno != ESRCH) {
            // An exiting thread is refused too. Its status has no memory.
            AccessFacts facts = AccessFacts::of(process_);
            facts.theirStatus = process_.threadText(thread, "status");
            if (!statusField(facts.theirStatus, "VmSize").empty())
                throw explainRefusal(process_.subject(), facts);
        }
    }
    std::ranges::sort(seen);
    return seized;
}

// Those whose call would fail are stopped one at a time, so that our death can leave only one of them
// unmended.
void StoppedProcess::stopThreads(std::vector<int64_t> threads, Deadline deadline) {
    const auto firstOther = std::partition(threads.begin(), threads.end(), [&](int64_t thread) {
        return failsIfStopped(process_.threadText(thread, "syscall"));
    });
    const std::span others(firstOther, threads.end());
    std::map<int64_t, std::string> calls;
    const auto interrupt = [&](int64_t thread) {
        if (Registers::kKernelForgetsCall) calls[thread] = process_.threadText(thread, "syscall");
        ptrace(PTRACE_INTERRUPT, static_cast<pid_t>(thread), 0, 0);
    };
    if (stoppedAt_ == Deadline{}) stoppedAt_ = std::chrono::steady_clock::now();
    for (const int64_t thread : std::span(threads.begin(), firstOther)) {
        interrupt(thread);
        awaitThread(thread, deadline, calls[thread]);
    }
    std::ranges::for_each(others, interrupt);
    std::optional<StopTimedOut> late;
    for (const int64_t thread : others) {
        try {
            awaitThread(thread, deadline, calls[thread]);
        } catch (const StopTimedOut& error) {
            late = error;  // the rest may still have a call to restart
        }
    }
    if (late) throw StopTimedOut(*late);
}

void StoppedProcess::awaitThread(int64_t thread, Deadline deadline, std::string_view earlierCall) {
    const auto id = static_cast<pid_t>(thread);
    std::optional<TraceeStop> stop = awaitStop(thread, deadline);
    // A signal came first. It is delivered, and the thread stops at the start of its handler.
    for (; stop && stop->kind == TraceeStop::Kind::Signal; stop = awaitStop(thread, deadline)) {
        // A traced thread wakes even for a signal that it ignores.
        if (std::optional<Registers> registers = Registers::of(thread))
            registers->repeatBrokenCall(thread, {});
        ptrace(PTRACE_INTERRUPT, id, 0, 0);
        ptrace(PTRACE_CONT, id, 0, stop->signal);
    }
    if (!stop) {
        const std::string state = statusField(process_.threadText(thread, "status"), "State");
        if (state.empty() || state[0] == 'Z') return;
        throw StopTimedOut(process_.subject(),
                           fmt::format("thread {} did not stop; its state is {}", thread, state));
    }
    if (stop->kind == TraceeStop::Kind::Gone) return;
    isSuspended_ = isSuspended_ || stop->signal != SIGTRAP;
    if (const std::optional<Registers> registers = Registers::of(thread)) {
        StoppedThread& stopped = threads_.emplace_back(StoppedThread{thread, *registers});
        stopped.asBroken = stopped.registers.repeatBrokenCall(thread, earlierCall);
    } else if (ptrace(PTRACE_DETACH, id, 0, 0) == 0) {
        throw Refusal(process_.subject(), "it is a 32-bit program",
                      "only 64-bit programs can be looked into");
    }
}

void StoppedProcess::setRegisters(int64_t thread, const Registers& registers) {
    std::ranges::find(threads_, thread, &StoppedThread::id)->registers = registers;
    tracer_->run([&] { registers.applyTo(thread); });
}

Nanoseconds StoppedProcess::pause() const {
    const std::chrono::nanoseconds length =
        resumedAt_.value_or(std::chrono::steady_clock::now()) - stoppedAt_;
    return Nanoseconds{static_cast<uint64_t>(length.count())};
}

// The thread runs towards its call. If a handler comes before that, the call must fail as it would have.
void StoppedProcess::leadBackIntoCall(const StoppedThread& thread) const {
    const auto id = static_cast<pid_t>(thread.id);
    ptrace(PTRACE_SYSCALL, id, 0, 0);
    const auto stop = awaitStop(thread.id, std::chrono::steady_clock::now() + kLongestWayBack);
    if (!stop || stop->kind != TraceeStop::Kind::Signal) {
        // Detaching here would break the call off again. The end of the tracer does not.
        ptrace(PTRACE_CONT, id, 0, 0);
        return;
    }
    const std::string caught = statusField(process_.threadText(thread.id, "status"), "SigCgt");
    if (thread.asBroken && (std::strtoull(caught.c_str(), nullptr, 16) >> (stop->signal - 1) & 1) != 0)
        thread.asBroken->applyTo(thread.id);
    ptrace(PTRACE_DETACH, id, 0, stop->signal);
}

void StoppedProcess::resume() {
    if (resumedAt_) return;
    tracer_->run([&] {
        // One at a time, so that our death can break off only one call.
        for (const StoppedThread& thread : threads_) {
            if (thread.asBroken) leadBackIntoCall(thread);
        }
        for (const StoppedThread& thread : threads_) {
            if (!thread.asBroken) ptrace(PTRACE_DETACH, static_cast<pid_t>(thread.id), 0, 0);
        }
        resumedAt_ = std::chrono::steady_clock::now();
    });
    if (Registers::kKernelForgetsCall) tracer_.reset();  // which lets go of those that were led back
    sigaction(SIGTSTP, &onSuspend_, nullptr);
}

}  // namespace heapscape::recorder
