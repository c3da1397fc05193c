#include "recorder/system/injection.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "recorder/machine/machine.h"

namespace heapscape::recorder {
namespace {

// Below the stack pointer lie the red zone, the data of place() and then the frame. This has room to spare,
// for a signal that may arrive once we have died.
constexpr Bytes kStackNeeded{40 << 10};
constexpr std::chrono::seconds kLongestCall{60};

constexpr long kCloseRange = 436;  // on every processor
constexpr uint64_t kUnshareFirst = 2;

constexpr const char* kNoRemedy = "it can still be inspected by copying";

bool holdsCode(const Descriptor& memory, Address address, std::string_view code) {
    std::string found(code.size(), 0);
    return readMemory(memory, address, std::as_writable_bytes(std::span(found))) && found == code;
}

// From the file, since reading the process's own pages would make them resident.
void searchForCode(const Descriptor& file, const MapEntry& entry, InjectionCode& code) {
    constexpr uint64_t kPiece = 256 << 10;
    std::string piece;
    for (uint64_t at = 0; at < raw(entry.range.size()); at += kPiece) {
        piece.resize(std::min(kPiece + signalReturnCode().size(), raw(entry.range.size()) - at));
        const ssize_t got =
            pread(file.get(), piece.data(), piece.size(), static_cast<off_t>(entry.fileOffset + at));
        if (got <= 0) return;
        piece.resize(static_cast<size_t>(got));
        for (const auto& [address, wanted] : {std::pair(&code.callAndReturn, callAndReturnCode()),
                                              std::pair(&code.signalReturn, signalReturnCode())}) {
            const size_t found = *address == Address{} ? piece.find(wanted) : std::string::npos;
            if (found != std::string::npos) *address = entry.range.begin + Bytes{at + found};
        }
        if (code.callAndReturn != Address{} && code.signalReturn != Address{}) return;
    }
}

// The kernel would abort such a sequence if the thread went on in it, but not once it has been elsewhere.
bool mayBeInRestartableSequence(const StoppedThread& thread, const Descriptor& memory) {
    constexpr int kGetConfiguration = 0x420f;  // from Linux 5.13
    constexpr Bytes kCurrentSequenceAt{8};
    struct {
        Address area;
        uint32_t rest[4];
    } configuration{};
    uint64_t sequence = 0;
    return !thread.registers.systemCall() &&
           syscall(SYS_ptrace, kGetConfiguration, thread.id, sizeof configuration, &configuration) > 0 &&
           configuration.area != Address{} &&
           readMemory(memory, configuration.area + kCurrentSequenceAt,
                      std::as_writable_bytes(std::span(&sequence, 1))) &&
           sequence != 0;
}

// Lower is better. Before Linux 5.1, ptrace gives the wrong signal mask during a call that replaces it for a
// while.
int riskOfBorrowing(const StoppedThread& thread) {
    const std::optional<long> call = thread.registers.systemCall();
    if (!call) return 1;
    return *call == SYS_ppoll || *call == SYS_pselect6 || *call == SYS_epoll_pwait ||
                   *call == SYS_rt_sigsuspend
               ? 2
               : 0;
}

// In a new child, which is then stopped again.
void runOneCall(int64_t child, const Registers& calling) {
    const Deadline deadline = std::chrono::steady_clock::now() + kLongestCall;
    if (!awaitStop(child, deadline) || !calling.applyTo(child)) return;
    for (int callStops = 0; callStops < 2;) {
        ptrace(PTRACE_SYSCALL, static_cast<pid_t>(child), 0, 0);
        const std::optional<TraceeStop> stop = awaitStop(child, deadline);
        if (!stop || stop->kind == TraceeStop::Kind::Gone) return;
        callStops += stop->kind == TraceeStop::Kind::SystemCall ? 1 : 0;
    }
}

SystemCall waitingFor(int64_t child) {
    return {
        SYS_wait4, {static_cast<uint64_t>(child), 0, static_cast<unsigned>(WNOHANG | __WALL), 0}, "wait4"};
}

}  // namespace

InjectionCode InjectionCode::find(const ProcessFolder& process) {
    if (const char* why = machine::kWhyNoPatching) throw CannotInject(process.subject(), why, kNoRemedy);
    const std::string maps = process.text("maps");
    std::vector<MapEntry> entries = parseMemoryMap(maps);
    // Any other library might be unloaded.
    const std::string program = process.link("exe");
    const auto isLibc = [](const MapEntry& entry) {
        const std::string_view file = entry.name.substr(entry.name.rfind('/') + 1);
        return file.starts_with("libc.so") || file.starts_with("libc-") || file.starts_with("ld-");
    };
    std::erase_if(entries,
                  [&](const MapEntry& it) { return !it.executable || (it.name != program && !isLibc(it)); });
    std::stable_partition(entries.begin(), entries.end(), isLibc);
    InjectionCode code;
    for (const MapEntry& entry : entries) {
        searchForCode(process.openMapped(entry), entry, code);
        if (code.callAndReturn != Address{} && code.signalReturn != Address{}) return code;
    }
    throw CannotInject(process.subject(), "the code with which it returns from a signal was not found",
                       kNoRemedy);
}

Injection::Injection(StoppedProcess& stopped, const InjectionCode& code) : stopped_(stopped), code_(code) {
    const std::string& subject = stopped.process().subject();
    if (stopped.isSuspended())
        throw CannotInject(subject, "it is suspended", "let it go on with `kill -CONT`");
    if (!holdsCode(stopped.memory(), code.callAndReturn, callAndReturnCode()) ||
        !holdsCode(stopped.memory(), code.signalReturn, signalReturnCode()))
        throw CannotInject(subject, "its code has changed", "try again");
    const std::string maps = stopped.process().text("maps");
    const std::vector<MapEntry> mappings = parseMemoryMap(maps);
    std::vector<StoppedThread> threads = stopped.threads();
    std::ranges::stable_sort(threads, {}, riskOfBorrowing);
    stopped.tracer()->run([&] {
        const auto chosen =
            std::ranges::find_if(threads, [&](const auto& it) { return canBorrow(it, mappings); });
        if (chosen == threads.end())
            throw CannotInject(subject, "none of its threads is on an ordinary stack with room to spare",
                               "try again");
        thread_ = *chosen;
        readFilters();
    });
    dataTop_ = thread_.registers.stackPointer() - kRedZone;
    dataBottom_ = dataTop_ - kMostData;
}

// A coroutine's stack lies among other data, and nothing tells where it ends. A thread's own has a guard
// below it, and its thread pointer at the top.
bool Injection::canBorrow(const StoppedThread& thread, std::span<const MapEntry> mappings) const {
    const Address top = thread.registers.stackPointer();
    const auto stack =
        std::ranges::partition_point(mappings, [&](const MapEntry& it) { return it.range.end <= top; });
    if (stack == mappings.end() || stack == mappings.begin() || !stack->writable) return false;
    // The first thread's stack grows when it is read below its end, as far as its limit allows.
    std::byte lowest{};
    if (top < stack->range.begin + kStackNeeded &&
        (stack->name != "[stack]" || (stack - 1)->range.end > top - kStackNeeded ||
         !readMemory(stopped_.memory(), top - kStackNeeded, {&lowest, 1})))
        return false;
    const bool isGuarded = (stack - 1)->range.end == stack->range.begin && !(stack - 1)->writable;
    const Address threadPointer = thread.registers.threadPointer();
    return (stack->name == "[stack]" ||
            (isGuarded && top < threadPointer && threadPointer <= stack->range.end)) &&
           !mayBeInRestartableSequence(thread, stopped_.memory());
}

void Injection::readFilters() {
    const std::string& subject = stopped_.process().subject();
    const std::string status = stopped_.process().threadText(thread_.id, "status");
    if (statusField(status, "x86_Thread_features").find("shstk") != std::string::npos)
        throw CannotInject(subject, "it has a shadow stack", kNoRemedy);
    if (const std::string mode = statusField(status, "Seccomp"); mode.empty() || mode == "0") return;
    const std::optional<SeccompFilters> filters = SeccompFilters::of(thread_.id);
    if (!filters) {
        throw CannotInject(
            subject, "it has a seccomp filter, which cannot be read without CAP_SYS_ADMIN",
            "run heapscape with that capability and no filter of its own: as root on the host, with "
            "Docker's `--privileged`, or with `kubectl debug --profile=sysadmin`");
    }
    filters_ = *filters;
}

void Injection::require(const SystemCall& call) const {
    // The return finds the call's arguments still in the registers.
    const SystemCall back{SYS_rt_sigreturn, call.arguments, "rt_sigreturn"};
    for (const auto& [made, from] :
         {std::pair(call, code_.callAndReturn + kCallInstructionLength),
          std::pair(back, code_.signalReturn + Bytes{signalReturnCode().size()})}) {
        if (!filters_.allow(made, from))
            throw CannotInject(stopped_.process().subject(),
                               fmt::format("its seccomp filter forbids {}", made.name), kNoRemedy);
    }
}

Address Injection::place(std::span<const std::byte> bytes) {
    const Address at{(raw(dataTop_) - bytes.size()) & ~uint64_t{15}};
    if (bytes.size() > raw(kMostData) || at < dataBottom_ || !writeMemory(stopped_.memory(), at, bytes))
        throw CannotInject(stopped_.process().subject(), "its stack cannot be written", kNoRemedy);
    return dataTop_ = at;
}

// Lets the thread run to its next stop. All signals are blocked, so one that comes is SIGSTOP, or a fault of
// ours.
TraceeStop Injection::step(int request) const {
    const Deadline deadline = std::chrono::steady_clock::now() + kLongestCall;
    for (int signal = 0;;) {
        ptrace(static_cast<__ptrace_request>(request), static_cast<pid_t>(thread_.id), 0, signal);
        const std::optional<TraceeStop> stop = awaitStop(thread_.id, deadline);
        if (!stop || stop->kind == TraceeStop::Kind::Gone) {
            throw Error(stopped_.process().subject(),
                        stop ? "it was killed meanwhile" : "a system call in it hangs",
                        "see whether it runs, and try again");
        }
        if (stop->kind != TraceeStop::Kind::Signal) return *stop;
        signal = stop->signal;
    }
}

// Each of these steps leaves a thread that can go on by itself.
long Injection::perform(const SystemCall& call, std::optional<int64_t>* child, Address function) {
    const auto id = static_cast<pid_t>(thread_.id);
    const Registers original =
        std::ranges::find(stopped_.threads(), thread_.id, &StoppedThread::id)->registers;
    uint64_t mask = 0;
    const uint64_t allSignals = UINT64_MAX;
    const std::vector<std::byte> extended = extendedStateOf(thread_.id);
    const bool isKnown = ptrace(PTRACE_GETSIGMASK, id, sizeof mask, &mask) == 0 && !extended.empty();
    ReturnFrame frame = returnFrame(dataBottom_, code_.signalReturn, original, extended, mask);
    const Address stackOfCall = frame.begin;
    const bool hasFunction = function != Address{};
    if (hasFunction) returnThrough(code_.callAndReturn, frame);
    Registers calling = original;
    prepareCall(calling, call, hasFunction ? function : code_.callAndReturn, frame.begin);
    // This ends the mask that ppoll() set, or a signal that only it lets in could come before the call is
    // repeated.
    if (isKnown) ptrace(PTRACE_SETSIGMASK, id, sizeof mask, &mask);
    if (!isKnown || !writeMemory(stopped_.memory(), frame.begin, frame.bytes) || !calling.applyTo(thread_.id))
        throw CannotInject(stopped_.process().subject(), "its registers cannot be saved", kNoRemedy);
    ptrace(PTRACE_SETSIGMASK, id, sizeof allSignals, &allSignals);

    for (int callStops = 0; callStops < 2;) {
        const TraceeStop stop = step(PTRACE_SYSCALL);
        if (stop.kind == TraceeStop::Kind::SystemCall &&
            (!hasFunction || Registers::of(thread_.id).value_or(calling).stackPointer() == stackOfCall))
            ++callStops;
        unsigned long born = 0;
        if (stop.event == PTRACE_EVENT_CLONE && child != nullptr &&
            ptrace(PTRACE_GETEVENTMSG, id, 0, &born) == 0)
            *child = static_cast<int64_t>(born);
    }
    const long result = Registers::of(thread_.id).value_or(calling).result();
    // Back to a stop like the first, on the way out of which the kernel restarts the thread's own call.
    ptrace(PTRACE_INTERRUPT, id, 0, 0);
    step(PTRACE_CONT);
    if (hasFunction) setExtendedState(thread_.id, extended);
    ptrace(PTRACE_SETSIGMASK, id, sizeof mask, &mask);
    original.applyTo(thread_.id);
    return result;
}

long Injection::call(const SystemCall& call) {
    require(call);
    return stopped_.tracer()->run([&] { return perform(call, nullptr); });
}

void Injection::run(Address function, uint64_t argument) {
    const SystemCall done{SYS_getpid, {argument}, "getpid"};
    require(done);
    stopped_.tracer()->run([&] { return perform(done, nullptr, function); });
}

Injection::Clone Injection::clone() {
    const SystemCall exiting{SYS_exit_group, {}, "exit_group"};
    Registers leaving = thread_.registers;
    prepareCall(leaving, exiting, code_.callAndReturn, dataTop_);
    const ReturnFrame frame = returnFrame(dataTop_, code_.signalReturn, leaving, {}, UINT64_MAX);
    if (!writeMemory(stopped_.memory(), frame.begin, frame.bytes))
        throw CannotInject(stopped_.process().subject(), "its stack cannot be written", kNoRemedy);
    // With the descriptors shared, a socket that the process closes is really closed.
    const SystemCall cloning{SYS_clone, {CLONE_FILES, raw(frame.begin)}, "clone"};
    // But a table that stayed shared would keep its locks and ports after it has ended, and lose its locks at
    // an exec.
    const SystemCall dropping{kCloseRange, {0, UINT32_MAX, kUnshareFirst}, "close_range"};
    if (syscall(kCloseRange, UINT32_MAX, UINT32_MAX, 0) != 0)
        throw CannotInject(stopped_.process().subject(),
                           "a clone could not drop its files without close_range, from Linux 5.9", kNoRemedy);
    for (const SystemCall& needed : {cloning, dropping, exiting, waitingFor(1)}) require(needed);
    prepareCall(leaving, dropping, code_.callAndReturn, frame.begin);

    return stopped_.tracer()->run([&] {
        const auto id = static_cast<pid_t>(thread_.id);
        std::optional<int64_t> child;
        ptrace(PTRACE_SETOPTIONS, id, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
        const long result = perform(cloning, &child);
        ptrace(PTRACE_SETOPTIONS, id, 0, PTRACE_O_TRACESYSGOOD);
        if (!child) {
            throw CannotInject(
                stopped_.process().subject(),
                fmt::format("it could not be cloned ({})", std::strerror(static_cast<int>(-result))),
                kNoRemedy);
        }
        runOneCall(*child, leaving);
        return Clone{*child, result};
    });
}

bool Injection::reap(const Clone& clone) {
    return call(waitingFor(clone.innerPid)) == clone.innerPid;
}

}  // namespace heapscape::recorder
