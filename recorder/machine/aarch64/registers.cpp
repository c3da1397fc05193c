#include "recorder/machine/registers.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "formats/text.h"

namespace heapscape::recorder {

const bool Registers::kKernelForgetsCall = true;

Address Registers::threadPointerOf(int64_t thread, const user_regs_struct&) {
    Address pointer{};
    iovec into{&pointer, sizeof pointer};
    ptrace(PTRACE_GETREGSET, static_cast<pid_t>(thread), NT_ARM_TLS, &into);
    return pointer;
}
Address Registers::instructionPointer() const {
    return Address{general_.pc};
}
Address Registers::stackPointer() const {
    return Address{general_.sp};
}
void Registers::setInstructionPointer(Address address) {
    general_.pc = raw(address);
}
long Registers::result() const {
    return static_cast<long>(general_.regs[0]);
}

std::optional<long> Registers::systemCall() const {
    return std::nullopt;
}

// The result has taken the place of the first argument. So that comes from the file, which has the number,
// six arguments, the stack pointer and the instruction pointer; all the others must still be the same.
std::optional<Registers> Registers::repeatBrokenCall(int64_t thread, std::string_view earlier) {
    constexpr uint64_t kInstructionBytes = 4;
    const auto& x = general_.regs;
    std::vector<uint64_t> then;
    for (const std::string& word : split(earlier, ' '))
        then.push_back(std::strtoull(word.c_str(), nullptr, 0));
    if (then.size() < 2 || result() != -EINTR || x[8] == SYS_close ||
        then != std::vector<uint64_t>{x[8], then[1], x[1], x[2], x[3], x[4], x[5], general_.sp, general_.pc})
        return std::nullopt;
    const Registers broken = *this;
    // This ends the mask that epoll_pwait() set. A signal that only it lets in then waits for the new call.
    const auto id = static_cast<pid_t>(thread);
    if (uint64_t mask = 0; ptrace(PTRACE_GETSIGMASK, id, sizeof mask, &mask) == 0)
        ptrace(PTRACE_SETSIGMASK, id, sizeof mask, &mask);
    general_.regs[0] = then[1];
    general_.pc -= kInstructionBytes;
    applyTo(thread);
    return broken;
}

std::vector<std::byte> extendedStateOf(int64_t thread) {
    std::vector<std::byte> state(sizeof(user_fpsimd_struct));
    iovec into{state.data(), state.size()};
    if (ptrace(PTRACE_GETREGSET, static_cast<pid_t>(thread), NT_PRFPREG, &into) != 0) state.clear();
    return state;
}

std::vector<uint64_t> vectorWordsIn(std::span<const std::byte> extendedState) {
    std::vector<uint64_t> words(std::min(extendedState.size(), sizeof(user_fpsimd_struct::vregs)) /
                                sizeof(uint64_t));
    std::ranges::copy(extendedState.first(words.size() * sizeof(uint64_t)),
                      std::as_writable_bytes(std::span(words)).begin());
    std::erase(words, 0);
    return words;
}

uint32_t auditArchitecture() {
    return AUDIT_ARCH_AARCH64;
}

}  // namespace heapscape::recorder
