// What the code inside the observed process knows about the processor. Each processor's header defines:
//
//   kAddressBits, kFramePointer, kStackPointer, kProgramCounter   the last three are DWARF's numbers
//   kRuleBaseBits, kRuleReturnBits, kRuleSavedBits   the room for its frames in a probe::UnwindRule
//   kWhyNoPatching       null where another process's code may be patched and its threads borrowed
//   rawSystemCall()      leaves errno alone, is no cancellation point, and cannot be interposed
//   threadIdentity()     pthread_self(). Plus kSelfPointerAt, it holds itself plus kSelfPointerTo
//   withoutSignature()   a return address as it lies on the stack, made a plain address
//   cycleCounter()       read only after every earlier instruction has completed
//   uniqueCycleCount()   the same, and greater than any reading that came before it, on any processor
//   awaitInstructions()  no later instruction begins before the earlier ones have completed
//   onceKnown()          the same pointer, but a load through it cannot start before a value is known
//   orderLoads(), orderStores()   for the gate; see probe/protocol.h
#pragma once

#include <sys/syscall.h>

#include <cstdint>

#if defined __x86_64__
#include "recorder/machine/x86_64/machine.h"
#elif defined __aarch64__
#include "recorder/machine/aarch64/machine.h"
#else
#error "The recorder runs on x86-64 and AArch64: docs/processors.md says how to add another processor."
#endif

namespace heapscape::machine {

constexpr uintptr_t kWord = sizeof(uintptr_t);
// Protection never changes within this many aligned bytes, whatever the page size.
constexpr uintptr_t kProtectionGranule = 4096;

// Returns minus the errno on failure.
template <typename... Arguments>
long systemCall(long number, Arguments... arguments) {
    return rawSystemCall(number, (long)arguments...);
}

}  // namespace heapscape::machine
