#include "recorder/machine/registers.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>

#include "recorder/machine/x86_64/kernel.h"

namespace heapscape::recorder {

const bool Registers::kKernelForgetsCall = false;

Address Registers::threadPointerOf(int64_t, const user_regs_struct& general) {
    return Address{general.fs_base};
}
Address Registers::instructionPointer() const {
    return Address{general_.rip};
}
Address Registers::stackPointer() const {
    return Address{general_.rsp};
}
void Registers::setInstructionPointer(Address address) {
    general_.rip = raw(address);
}
long Registers::result() const {
    return static_cast<long>(general_.rax);
}

std::optional<long> Registers::systemCall() const {
    const auto number = static_cast<long>(general_.orig_rax);
    return number < 0 ? std::nullopt : std::optional(number);
}

// The kernel decides after the stop, so it still lets the call fail if a handler runs.
std::optional<Registers> Registers::repeatBrokenCall(int64_t thread, std::string_view) {
    if (systemCall().value_or(SYS_close) == SYS_close || result() != -EINTR) return std::nullopt;
    general_.rax = static_cast<uint64_t>(kRestartUnlessHandled);
    applyTo(thread);
    return std::nullopt;
}

std::vector<std::byte> extendedStateOf(int64_t thread) {
    std::vector<std::byte> state(32 << 10);
    for (const int kind : {NT_X86_XSTATE, NT_PRFPREG}) {
        iovec into{state.data(), state.size()};
        if (ptrace(PTRACE_GETREGSET, static_cast<pid_t>(thread), kind, &into) == 0)
            return {state.begin(), state.begin() + static_cast<ptrdiff_t>(into.iov_len)};
    }
    return {};
}

std::vector<uint64_t> vectorWordsIn(std::span<const std::byte> extendedState) {
    std::vector<uint64_t> words;
    for (size_t at = kVectorRegistersAt; at + sizeof(uint64_t) <= extendedState.size();
         at += sizeof(uint64_t)) {
        const uint64_t word = stateWordAt(extendedState, at);
        if (word != 0 && (at < kVectorRegistersEnd || at >= kHeaderEnd)) words.push_back(word);
    }
    return words;
}

uint32_t auditArchitecture() {
    return AUDIT_ARCH_X86_64;
}

}  // namespace heapscape::recorder
