// All that patching knows about the processor's instructions. It is pure: bytes and addresses in, bytes out.
// Where machine::kWhyNoPatching is set, it only reads code.
//
// A function is patched by writing a jump over its first instructions. Those move to a trampoline, which ends
// by jumping back, so calling the trampoline is calling the function as it was:
//
//     entry:       jump to the detour  ──→  detour: … calls the trampoline …
//     entry + n:   the rest of it      ←──  trampoline: the moved instructions
//
// Nothing ever returns into a trampoline: a moved call leaves the return address that it always did. So
// unwinding works through it, and once the entry is restored only a thread that is stopped there needs it.
#pragma once

#include <span>
#include <stdexcept>
#include <vector>

#include "formats/types.h"

namespace heapscape::recorder {

using Code = std::vector<uint8_t>;

// How far from a function its detour and its trampoline may lie, and from what its first instructions use.
extern const Bytes kJumpReach;

// The text is a clause about the function, such as "it is only 3 bytes long".
struct CannotPatch : std::runtime_error {
    using runtime_error::runtime_error;
};

struct FunctionCode {
    Address entry;
    std::span<const uint8_t> bytes;
    std::span<const uint8_t> after{};         // what follows, up to the next function; padding there is used
    std::span<const Address> otherTargets{};  // where other code branches to, sorted
};

struct EntryPatch {
    Address at;  // the entry, or just behind its landing pad
    Code original;
    Code replacement;  // as long as the original
    Code trampoline;
    bool movesCall = false;  // which a shadow stack would not survive

    struct Move {
        Address from;
        Address to;
    };
    std::vector<Move> moves;  // of each instruction that begins inside the replacement

    // Where a thread or a signal frame that stands at `pc` must go on, once the replacement is written.
    Address resumeAt(Address pc) const;
};

// Throws CannotPatch.
EntryPatch planEntryPatch(const FunctionCode& function, Address detour, Address trampoline);

// A detour that jumps to a probe::HookFunction at any distance. Its length depends on the last argument only.
Code detourToHook(Address hook, Address patchedEntry, bool hasSixthArgument);

// Where the function's direct calls and jumps lead.
std::vector<Address> branchTargets(const FunctionCode& function);
// Whether it does nothing but jump elsewhere.
bool onlyJumps(const FunctionCode& function);
// What it returns, if it does nothing else; otherwise 0.
uint64_t constantReturnedBy(const FunctionCode& function);

// Where conditional jumps lead that can reach another part of the module. It decodes nothing, so other bytes
// pass for such jumps too.
std::vector<Address> possibleFarJumps(const FunctionCode& function);

struct Branch {
    Address from;  // an address inside the instruction
    Address to;
};
// The long branches to any of the sorted targets. It is quick because it decodes nothing, so other bytes pass
// for such a branch about once in 2^38 for each target.
std::vector<Branch> branchesTo(std::span<const Address> targets, Address start,
                               std::span<const uint8_t> code);

}  // namespace heapscape::recorder
