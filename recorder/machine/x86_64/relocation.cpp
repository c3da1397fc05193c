#include "recorder/machine/relocation.h"

#include <Zydis/Zydis.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace heapscape::recorder {

const Bytes kJumpReach{INT32_MAX};

namespace {

constexpr size_t kJumpBytes = 5;
constexpr uint64_t kFunctionAlignment = 16;
constexpr uint8_t kJump = 0xe9;
constexpr uint8_t kCall = 0xe8;
constexpr uint8_t kTrap = 0xcc;

struct Instruction {
    Address at;
    std::span<const uint8_t> bytes;
    ZydisDecodedInstruction decoded;

    Address next() const { return at + Bytes{bytes.size()}; }
    bool is(ZydisMnemonic mnemonic) const { return decoded.mnemonic == mnemonic; }
    bool isBranch() const { return decoded.raw.imm[0].is_relative != 0; }
    Address target() const { return next() + Bytes{static_cast<uint64_t>(decoded.raw.imm[0].value.s)}; }
    bool usesItsAddress() const {
        return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && decoded.raw.modrm.mod == 0 &&
               decoded.raw.modrm.rm == 5;
    }
    Address operand() const { return next() + Bytes{static_cast<uint64_t>(decoded.raw.disp.value)}; }
};

std::optional<Instruction> decodeAt(Address at, std::span<const uint8_t> bytes) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    Instruction instruction{at, {}, {}};
    if (bytes.empty() || !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(),
                                                                     bytes.size(), &instruction.decoded)))
        return std::nullopt;
    instruction.bytes = bytes.first(instruction.decoded.length);
    return instruction;
}

// Returns how many bytes were instructions. `visit` returns whether to go on.
template <typename Visit>
size_t forEachInstruction(Address start, std::span<const uint8_t> bytes, Visit&& visit) {
    size_t done = 0;
    while (const std::optional<Instruction> each = decodeAt(start + Bytes{done}, bytes.subspan(done))) {
        if (!visit(*each)) break;
        done += each->bytes.size();
    }
    return done;
}

// Up to `most` of them, without the landing pad.
std::vector<Instruction> firstInstructions(const FunctionCode& function, size_t most) {
    std::vector<Instruction> first;
    forEachInstruction(function.entry, function.bytes, [&](const Instruction& each) {
        if (each.at != function.entry || !each.is(ZYDIS_MNEMONIC_ENDBR64)) first.push_back(each);
        return first.size() < most;
    });
    return first;
}

Bytes paddingAfter(const FunctionCode& function) {
    const Address end = function.entry + Bytes{function.bytes.size()};
    const size_t room = std::min<size_t>(function.after.size(), (0 - raw(end)) % kFunctionAlignment);
    return Bytes{forEachInstruction(end, function.after.first(room), [](const Instruction& each) {
        return each.is(ZYDIS_MNEMONIC_NOP) || each.is(ZYDIS_MNEMONIC_INT3);
    })};
}

class Assembler {
public:
    explicit Assembler(Address start = {}) : start_(start) {}

    Address here() const { return start_ + Bytes{code.size()}; }
    void put(std::initializer_list<uint8_t> bytes) { code.insert(code.end(), bytes); }
    void putWord(Address word) {
        for (unsigned byte = 0; byte < sizeof word; ++byte)
            code.push_back(static_cast<uint8_t>(raw(word) >> 8 * byte));
    }
    // An instruction that ends in its distance to the target.
    void putBranch(std::initializer_list<uint8_t> opcode, Address target) {
        put(opcode);
        put({0, 0, 0, 0});
        aim(code.size() - sizeof(int32_t), target);
    }
    // Fills in a field of the last instruction.
    void aim(size_t field, Address target) {
        const auto distance = static_cast<int64_t>(raw(target - here()));
        const auto narrow = static_cast<int32_t>(distance);
        if (narrow != distance) throw CannotPatch("no free memory lies within a jump of it");
        std::memcpy(&code[field], &narrow, sizeof narrow);
    }

    Code code;

private:
    Address start_;
};

// As a push and a jump. It is the last instruction to move, so the return address can follow it.
void moveCall(const Instruction& call, Assembler& out) {
    if (!call.isBranch() && !call.usesItsAddress()) throw CannotPatch("it begins with a computed call");
    const uint8_t jumpBytes = call.isBranch() ? kJumpBytes : kJumpBytes + 1;
    out.put({0xff, 0x35, jumpBytes, 0, 0, 0});  // push [rip + jumpBytes]
    if (call.isBranch()) {
        out.putBranch({kJump}, call.target());
    } else {
        out.putBranch({0xff, 0x25}, call.operand());  // jmp [rip + …]
    }
    out.putWord(call.next());
}

void moveInstruction(const Instruction& instruction, Assembler& out) {
    const uint8_t opcode = instruction.decoded.opcode;
    const uint8_t conditional = instruction.decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    if (instruction.is(ZYDIS_MNEMONIC_CALL)) return moveCall(instruction, out);
    // A stopped thread is wound back to restart one, which no map of addresses could follow.
    if (instruction.is(ZYDIS_MNEMONIC_SYSCALL)) throw CannotPatch("it begins with a system call");
    if (!instruction.isBranch()) {
        const size_t start = out.code.size();
        out.code.insert(out.code.end(), instruction.bytes.begin(), instruction.bytes.end());
        if (instruction.usesItsAddress())
            out.aim(start + instruction.decoded.raw.disp.offset, instruction.operand());
    } else if (instruction.is(ZYDIS_MNEMONIC_JMP)) {
        out.putBranch({kJump}, instruction.target());
    } else if ((opcode & 0xf0) == conditional) {
        out.putBranch({0x0f, static_cast<uint8_t>(0x80 | (opcode & 0x0f))}, instruction.target());
    } else {
        throw CannotPatch(fmt::format("it begins with {}, which cannot be moved",
                                      ZydisMnemonicGetString(instruction.decoded.mnemonic)));
    }
}

void refuseBranchesInto(const FunctionCode& function, AddressRange patched) {
    const auto refuse = [&](Address target) {
        throw CannotPatch(fmt::format("a branch leads to its byte {}, which the patch would overwrite",
                                      raw(target - function.entry)));
    };
    const size_t decoded = forEachInstruction(function.entry, function.bytes, [&](const Instruction& each) {
        // A loop that starts at the entry would run the hook again, with its registers in use.
        if (each.isBranch() && !each.is(ZYDIS_MNEMONIC_CALL) && patched.contains(each.target()))
            refuse(each.target());
        return true;
    });
    if (decoded != function.bytes.size())
        throw CannotPatch(fmt::format("its byte {} begins no known instruction", decoded));
    const auto other = std::ranges::upper_bound(function.otherTargets, patched.begin);
    if (other != function.otherTargets.end() && patched.contains(*other)) refuse(*other);
}

}  // namespace

Address EntryPatch::resumeAt(Address pc) const {
    const auto move = std::ranges::find(moves, pc, &Move::from);
    return move != moves.end() ? move->to : pc;
}

EntryPatch planEntryPatch(const FunctionCode& function, Address detour, Address trampoline) {
    std::vector<Instruction> moved = firstInstructions(function, kJumpBytes);
    if (moved.empty()) throw CannotPatch("it begins with no known instruction");
    const Address at = moved.front().at;
    const AddressRange patched{at, at + Bytes{kJumpBytes}};
    std::erase_if(moved, [&](const Instruction& each) { return !patched.contains(each.at); });
    refuseBranchesInto(function, patched);
    if (function.entry + Bytes{function.bytes.size()} + paddingAfter(function) < patched.end)
        throw CannotPatch(fmt::format("it is only {} bytes long", function.bytes.size()));

    EntryPatch patch{at, {}, {}, {}, moved.back().is(ZYDIS_MNEMONIC_CALL), {}};
    Assembler out(trampoline);
    for (const Instruction& each : moved) {
        if (each.at != at) patch.moves.push_back({each.at, out.here()});
        moveInstruction(each, out);
    }
    // A function that ends sooner has returned or jumped by now.
    if (moved.back().next() < patched.end) {
        out.put({kTrap});
    } else if (!patch.movesCall) {
        out.putBranch({kJump}, moved.back().next());
    }
    patch.trampoline = std::move(out.code);

    Assembler jump(at);
    jump.putBranch({kJump}, detour);
    patch.replacement = std::move(jump.code);
    for (size_t i = raw(at - function.entry); patch.original.size() < kJumpBytes; ++i) {
        patch.original.push_back(i < function.bytes.size() ? function.bytes[i]
                                                           : function.after[i - function.bytes.size()]);
    }
    return patch;
}

Code detourToHook(Address hook, Address patchedEntry, bool hasSixthArgument) {
    Assembler out;
    if (hasSixthArgument) out.put({0x66, 0x49, 0x0f, 0x6e, 0xc1});  // movq xmm0, r9
    out.put({0x49, 0xb9});                                          // mov r9, …
    out.putWord(patchedEntry);
    out.put({0xff, 0x25, 0, 0, 0, 0});  // jmp [rip]
    out.putWord(hook);
    return std::move(out.code);
}

std::vector<Address> branchTargets(const FunctionCode& function) {
    std::vector<Address> targets;
    forEachInstruction(function.entry, function.bytes, [&](const Instruction& each) {
        if (each.isBranch()) targets.push_back(each.target());
        return true;
    });
    return targets;
}

bool onlyJumps(const FunctionCode& function) {
    const std::vector<Instruction> first = firstInstructions(function, 1);
    return !first.empty() && first[0].is(ZYDIS_MNEMONIC_JMP) && first[0].isBranch();
}

uint64_t constantReturnedBy(const FunctionCode& function) {
    constexpr uint8_t kSetResult = 0xb8;  // mov eax, …
    const std::vector<Instruction> first = firstInstructions(function, 2);
    return first.size() == 2 && first[0].bytes[0] == kSetResult && first[1].is(ZYDIS_MNEMONIC_RET)
               ? first[0].decoded.raw.imm[0].value.u
               : 0;
}

std::vector<Address> possibleFarJumps(const FunctionCode& function) {
    constexpr size_t kBytes = 6;  // 0F, 80 to 8F for the condition, and the distance
    std::vector<Address> targets;
    for (size_t i = 0; i + kBytes <= function.bytes.size(); ++i) {
        if (function.bytes[i] != 0x0f || function.bytes[i + 1] >> 4 != 8) continue;
        int32_t distance = 0;
        std::memcpy(&distance, &function.bytes[i + 2], sizeof distance);
        targets.push_back(function.entry + Bytes{i + kBytes + static_cast<uint64_t>(int64_t{distance})});
    }
    return targets;
}

std::vector<Branch> branchesTo(std::span<const Address> targets, Address start,
                               std::span<const uint8_t> code) {
    std::vector<Branch> branches;
    for (size_t i = 0; !targets.empty() && i + kJumpBytes <= code.size(); ++i) {
        const bool isConditional = (code[i] & 0xf0) == 0x80 && i != 0 && code[i - 1] == 0x0f;
        if (code[i] != kCall && code[i] != kJump && !isConditional) continue;
        int32_t distance = 0;
        std::memcpy(&distance, &code[i + 1], sizeof distance);
        const Address to = start + Bytes{i + kJumpBytes + static_cast<uint64_t>(int64_t{distance})};
        if (std::ranges::binary_search(targets, to)) branches.push_back({start + Bytes{i}, to});
    }
    return branches;
}

}  // namespace heapscape::recorder
