// How to lend a stopped thread to a system call, and how it finds its own way back. Where
// machine::kWhyNoPatching is set, every function here throws.
#pragma once

#include <array>

#include "recorder/machine/registers.h"

namespace heapscape::recorder {

struct SystemCall {
    long number = 0;
    std::array<uint64_t, 6> arguments{};
    const char* name = "";  // for a message
};

// The thread will make the call at `instruction`, on that stack, and will not restart an earlier one.
void prepareCall(Registers& registers, const SystemCall& call, Address instruction, Address stack);
void setExtendedState(int64_t thread, std::span<const std::byte> state);

// A function may use so much below its stack pointer.
constexpr Bytes kRedZone{128};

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
