#include "recorder/system/seccomp.h"

#include <linux/seccomp.h>
#include <sys/ptrace.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace heapscape::recorder {
namespace {

std::optional<uint32_t> calculate(unsigned operation, uint32_t left, uint32_t right) {
    switch (operation) {
        case BPF_ADD:
            return left + right;
        case BPF_SUB:
            return left - right;
        case BPF_MUL:
            return left * right;
        case BPF_DIV:
            return right == 0 ? std::nullopt : std::optional(left / right);
        case BPF_AND:
            return left & right;
        case BPF_OR:
            return left | right;
        case BPF_XOR:
            return left ^ right;
        case BPF_LSH:
            return left << (right & 31);
        case BPF_RSH:
            return left >> (right & 31);
        case BPF_NEG:
            return 0 - left;
        default:
            return std::nullopt;
    }
}

uint32_t jumpLength(const sock_filter& jump, uint32_t left, uint32_t right) {
    switch (BPF_OP(jump.code)) {
        case BPF_JEQ:
            return left == right ? jump.jt : jump.jf;
        case BPF_JGT:
            return left > right ? jump.jt : jump.jf;
        case BPF_JGE:
            return left >= right ? jump.jt : jump.jf;
        case BPF_JSET:
            return (left & right) != 0 ? jump.jt : jump.jf;
        default:
            return jump.k;
    }
}

// Classic BPF, as far as seccomp takes it. The kernel has checked the program, and it only jumps forward.
uint32_t actionFor(const SeccompFilters::Program& program, const seccomp_data& data) {
    std::array<uint32_t, sizeof data / 4> words{};
    std::memcpy(words.data(), &data, sizeof data);
    std::array<uint32_t, BPF_MEMWORDS> memory{};
    uint32_t a = 0;
    uint32_t x = 0;
    for (size_t at = 0; at < program.size(); ++at) {
        const sock_filter& step = program[at];
        const uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
        const uint32_t loaded = BPF_MODE(step.code) == BPF_ABS   ? words[step.k / 4 % words.size()]
                                : BPF_MODE(step.code) == BPF_MEM ? memory[step.k % memory.size()]
                                : BPF_MODE(step.code) == BPF_LEN ? uint32_t{sizeof data}
                                                                 : step.k;
        switch (BPF_CLASS(step.code)) {
            case BPF_LD:
                a = loaded;
                break;
            case BPF_LDX:
                x = loaded;
                break;
            case BPF_ST:
                memory[step.k % memory.size()] = a;
                break;
            case BPF_STX:
                memory[step.k % memory.size()] = x;
                break;
            case BPF_JMP:
                at += jumpLength(step, a, operand);
                break;
            case BPF_RET:
                return BPF_RVAL(step.code) == BPF_A ? a : step.k;
            case BPF_MISC:
                BPF_MISCOP(step.code) == BPF_TAX ? x = a : a = x;
                break;
            default: {
                const std::optional<uint32_t> result = calculate(BPF_OP(step.code), a, operand);
                if (!result) return SECCOMP_RET_KILL_THREAD;
                a = *result;
            }
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}

}  // namespace

std::optional<SeccompFilters> SeccompFilters::of(int64_t thread) {
    std::vector<Program> programs;
    for (Program program(BPF_MAXINSNS);;) {
        const long length =
            ptrace(PTRACE_SECCOMP_GET_FILTER, static_cast<pid_t>(thread), programs.size(), program.data());
        if (length < 0) return errno == ENOENT ? std::optional(SeccompFilters(programs)) : std::nullopt;
        programs.emplace_back(program.begin(), program.begin() + length);
    }
}

bool SeccompFilters::allow(const SystemCall& call, Address from) const {
    seccomp_data data{static_cast<int>(call.number), auditArchitecture(), raw(from), {}};
    std::ranges::copy(call.arguments, data.args);
    return std::ranges::all_of(programs_, [&](const Program& program) {
        const uint32_t action = actionFor(program, data) & SECCOMP_RET_ACTION_FULL;
        return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
    });
}

}  // namespace heapscape::recorder
