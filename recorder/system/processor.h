// All that stopping another process must know of the processor: its registers, and how to lend one of its
// threads to a system call. Only x86-64 is written.
#pragma once

#include <sys/user.h>

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/types.h"

namespace heapscape::recorder {

struct SystemCall {
    long number = 0;
    std::array<uint64_t, 6> arguments{};
    const char* name = "";  // for a message
};

// Of a thread that this thread has stopped. The functions that ask the kernel fail only if it has been
// killed.
class Registers {
public:
    // Nothing for a thread of another word size, too.
    static std::optional<Registers> of(int64_t thread);
    bool applyTo(int64_t thread) const;

    Address instructionPointer() const;
    Address stackPointer() const;
    Address threadPointer() const;
    void setInstructionPointer(Address address);
    std::vector<uint64_t> words() const;

    // The system call at whose end the thread has stopped, if any.
    std::optional<long> systemCall() const;
    long result() const;
    void setResult(long result);
    // The thread will make the call at `instruction`, on that stack, and will not restart an earlier one.
    void prepare(const SystemCall& call, Address instruction, Address stack);

    const user_regs_struct& general() const { return general_; }

private:
    user_regs_struct general_{};
};

// The floating-point and vector registers, as the kernel gives them. Empty on failure.
std::vector<std::byte> extendedStateOf(int64_t thread);
void setExtendedState(int64_t thread, std::span<const std::byte> state);
// Those of its words that a compiler might keep a pointer in.
std::vector<uint64_t> vectorWordsIn(std::span<const std::byte> extendedState);

// What the kernel returns from an interrupted call that it will make again, unless a signal's handler runs.
constexpr long kRestartUnlessHandled = -514;

// A function may use so much below its stack pointer.
constexpr Bytes kRedZone{128};
// The kernel's name for this processor, in a seccomp filter.
uint32_t auditArchitecture();

// Machine code that every C library has: a system call followed by a return, and the end of a signal handler.
std::string_view callAndReturnCode();
std::string_view signalReturnCode();
constexpr Bytes kCallInstructionLength{2};

// A stack such as a signal's handler has. A thread that returns on it takes on the given state by itself.
struct ReturnFrame {
    Address begin;  // the stack pointer for that
    std::vector<std::byte> bytes;
};

// It ends at or below `top`. An interrupted system call is made again, or fails with EINTR if it cannot be.
// Without an extended state, that is reset.
ReturnFrame returnFrame(Address top, Address signalReturn, const Registers& registers,
                        std::span<const std::byte> extendedState, uint64_t signalMask);
// Makes it the stack of a function that returns to callAndReturnCode() at that address, and then as before.
void returnThrough(Address callAndReturn, ReturnFrame& frame);

// What a signal's handler will return to, as the kernel has saved it on a stack.
struct InterruptedState {
    Address instructionPointerAt;  // where the next is kept
    Address instructionPointer;
    Address stackPointer;
};
// All that lie in these words of a stack, which begin at `begin`. Some may be of handlers that have returned.
std::vector<InterruptedState> interruptedStatesIn(Address begin, std::span<const uint64_t> words);

}  // namespace heapscape::recorder
