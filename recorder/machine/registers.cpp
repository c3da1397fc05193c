#include "recorder/machine/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <cstring>

namespace heapscape::recorder {

std::optional<Registers> Registers::of(int64_t thread) {
    Registers registers;
    iovec into{&registers.general_, sizeof registers.general_};
    if (ptrace(PTRACE_GETREGSET, static_cast<pid_t>(thread), NT_PRSTATUS, &into) != 0 ||
        into.iov_len != sizeof registers.general_)
        return std::nullopt;
    registers.threadPointer_ = threadPointerOf(thread, registers.general_);
    return registers;
}

bool Registers::applyTo(int64_t thread) const {
    user_regs_struct copy = general_;
    iovec from{&copy, sizeof copy};
    return ptrace(PTRACE_SETREGSET, static_cast<pid_t>(thread), NT_PRSTATUS, &from) == 0;
}

std::vector<uint64_t> Registers::words() const {
    std::vector<uint64_t> words(sizeof general_ / sizeof(uint64_t));
    std::memcpy(words.data(), &general_, sizeof general_);
    return words;
}

}  // namespace heapscape::recorder
