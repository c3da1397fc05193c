#include "recorder/replay/call_counter.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <map>
#include <sstream>

#include "recorder/machine/borrowing.h"
#include "recorder/system/descriptor.h"

namespace heapscape::replay {
namespace {

using Call = recorder::SystemCall;

constexpr int kReturnedFromCall = SIGTRAP | 0x80;

// Of a thread that has stopped at its start. PTRACE_GET_SYSCALL_INFO would need Linux 5.3.
std::optional<Call> callOf(pid_t thread) {
    std::istringstream text(
        recorder::Descriptor::reading(fmt::format("/proc/{}/syscall", thread)).contents());
    Call call;
    text >> call.number >> std::hex;
    for (uint64_t& argument : call.arguments) text >> argument;
    return text ? std::optional(call) : std::nullopt;
}

class Tracer {
public:
    Tracer(pid_t player, const Stage& stage, MappingLog& log) : player_(player), stage_(stage), log_(log) {}

    MappingCalls follow() {
        constexpr int kOwnTracees = __WALL | __WNOTHREAD;
        for (siginfo_t next{}; waitid(P_ALL, 0, &next, WEXITED | WNOWAIT | kOwnTracees) == 0;) {
            const pid_t thread = next.si_pid;
            if (thread == player_ && next.si_code != CLD_TRAPPED) break;
            int status = 0;
            if (waitpid(thread, &status, kOwnTracees) < 0 || !WIFSTOPPED(status)) continue;
            const int event = status >> 16;
            const bool returned = WSTOPSIG(status) == kReturnedFromCall;
            if (event == PTRACE_EVENT_SECCOMP) {
                if (const auto call = callOf(thread)) enter(thread, *call);
            } else if (returned) {
                if (const auto registers = recorder::Registers::of(thread))
                    leave(thread, registers->result());
            }
            ptrace(awaitingAddress_.contains(thread) ? PTRACE_SYSCALL : PTRACE_CONT, thread, 0L,
                   event == 0 && !returned ? long{WSTOPSIG(status)} : 0L);
        }
        return calls_;
    }

private:
    void resize(uint64_t from, uint64_t to) {
        (to > from ? calls_.requested : calls_.released) += Bytes{to > from ? to - from : from - to};
    }

    void note(NoteKind kind, uint64_t address, uint64_t size, bool lazily = false) {
        log_.add(
            {stage_.currentStep,
             {.kind = kind, .address = Address{address}, .size = Bytes{size}, .value = lazily ? 1U : 0U}});
    }

    void enter(pid_t thread, const Call& call) {
        const auto& arguments = call.arguments;
        switch (call.number) {
            case SYS_mmap:
                ++calls_.mmap;
                // Mapping over a range of one's own is a way to drop its pages.
                if ((arguments[3] & MAP_FIXED) != 0) {
                    resize(arguments[1], 0);
                    return note(NoteKind::Purge, arguments[0], arguments[1]);
                }
                resize(0, arguments[1]);
                if ((arguments[3] & (MAP_ANONYMOUS | MAP_STACK)) == MAP_ANONYMOUS)
                    awaitingAddress_[thread] = call;
                return;
            case SYS_munmap:
                ++calls_.munmap;
                resize(arguments[1], 0);
                return note(NoteKind::Unmap, arguments[0], arguments[1]);
            case SYS_mremap:
                ++calls_.mremap;
                resize(arguments[1], arguments[2]);
                awaitingAddress_[thread] = call;
                return;
            case SYS_madvise:
                ++calls_.madvise;
                if (arguments[2] != MADV_DONTNEED && arguments[2] != MADV_FREE) return;
                resize(arguments[1], 0);
                return note(NoteKind::Purge, arguments[0], arguments[1], arguments[2] == MADV_FREE);
            default:
                ++calls_.brk;
                if (arguments[0] != 0) moveBreak(arguments[0]);
        }
    }

    void moveBreak(uint64_t to) {
        const uint64_t from = break_ != 0 ? break_ : stage_.firstBreak;
        break_ = to;
        resize(from, to);
        if (to > from) note(NoteKind::Map, from, to - from);
        if (to < from) note(NoteKind::Unmap, to, from - to);
    }

    void leave(pid_t thread, long result) {
        const auto entry = awaitingAddress_.extract(thread);
        if (entry.empty() || result < 0) return;
        const Call& call = entry.mapped();
        const bool isRemap = call.number == SYS_mremap;
        if (isRemap) note(NoteKind::Unmap, call.arguments[0], call.arguments[1]);
        note(NoteKind::Map, static_cast<uint64_t>(result), call.arguments[isRemap ? 2 : 1]);
    }

    const pid_t player_;
    const Stage& stage_;
    MappingLog& log_;
    MappingCalls calls_;
    uint64_t break_ = 0;
    std::map<pid_t, Call> awaitingAddress_;  // by thread
};

}  // namespace

std::future<MappingCalls> countMappingCalls(pid_t player, const Stage& stage, MappingLog& log) {
    std::promise<bool> attaching;
    std::future<bool> attached = attaching.get_future();
    auto calls =
        std::async(std::launch::async, [player, &stage, &log, attaching = std::move(attaching)]() mutable {
            const bool seized =
                ptrace(PTRACE_SEIZE, player, 0L,
                       long{PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD}) == 0;
            attaching.set_value(seized);
            return seized ? Tracer(player, stage, log).follow() : MappingCalls{};
        });
    if (!attached.get()) return {};
    return calls;
}

}  // namespace heapscape::replay
