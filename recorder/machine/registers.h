// The registers of a thread that this thread has stopped. The functions that ask the kernel fail only if it
// has been killed.
#pragma once

#include <sys/user.h>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/types.h"

namespace heapscape::recorder {

class Registers {
public:
    // Nothing for a thread of another word size, too.
    static std::optional<Registers> of(int64_t thread);
    bool applyTo(int64_t thread) const;

    Address instructionPointer() const;
    Address stackPointer() const;
    Address threadPointer() const { return threadPointer_; }
    void setInstructionPointer(Address address);
    std::vector<uint64_t> words() const;

    // The system call at whose end the thread has stopped, if the kernel tells.
    std::optional<long> systemCall() const;
    long result() const;

    // Most calls that a stop breaks off are restarted by the kernel, but epoll_wait() and others with a time
    // limit fail. This makes the thread repeat such a call, which then waits its whole time anew. close() has
    // had its effect, and is not repeated.
    //
    // Where the kernel forgets the call, `earlier` must be the thread's `syscall` file from just before the
    // stop. The result is then the registers as they were, to be put back if a signal's handler runs first.
    static const bool kKernelForgetsCall;
    std::optional<Registers> repeatBrokenCall(int64_t thread, std::string_view earlier);

    const user_regs_struct& general() const { return general_; }
    user_regs_struct& general() { return general_; }

private:
    static Address threadPointerOf(int64_t thread, const user_regs_struct& general);

    user_regs_struct general_{};
    Address threadPointer_{};
};

// The floating-point and vector registers, as the kernel gives them. Empty on failure.
std::vector<std::byte> extendedStateOf(int64_t thread);
// Those of its words that a compiler might keep a pointer in.
std::vector<uint64_t> vectorWordsIn(std::span<const std::byte> extendedState);

// The kernel's name for this processor, in a seccomp filter.
uint32_t auditArchitecture();

}  // namespace heapscape::recorder
