#include "recorder/machine/borrowing.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "recorder/machine/x86_64/kernel.h"

namespace heapscape::recorder {
namespace {

constexpr uint64_t kDirectionFlag = 0x400;  // clear wherever a function begins

constexpr unsigned kTileData = 18;

size_t sizeOfFeatures(uint64_t features) {
    size_t end = kHeaderEnd;
    for (unsigned feature = 2; feature < 64; ++feature) {
        unsigned size = 0;
        unsigned offset = 0;
        unsigned unused = 0;
        if ((features >> feature & 1) != 0 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused) != 0)
            end = std::max<size_t>(end, offset + size);
    }
    return end;
}

// A signal frame has the same area as ptrace, with marks at both ends. Its size leaves out the tile registers
// unless the thread has ever used those, which cannot be seen, so the last mark is put in both places.
std::vector<std::byte> asInSignalFrame(std::span<const std::byte> state) {
    std::vector<std::byte> area(state.begin(), state.end());
    if (state.size() < kHeaderEnd) return area;
    const uint64_t unusedTiles = ~stateWordAt(state, kFeaturesInUseAt) & uint64_t{1} << kTileData;
    const uint64_t features = stateWordAt(state, kSoftwareBytesAt) & ~unusedTiles;
    const auto size = static_cast<uint32_t>(std::min(sizeOfFeatures(features), state.size()));
    const uint32_t lastMark = FP_XSTATE_MAGIC2;
    const _fpx_sw_bytes marks{FP_XSTATE_MAGIC1, size + uint32_t{sizeof lastMark}, features, size, {}};
    area.resize(state.size() + sizeof lastMark);
    std::memcpy(&area[kSoftwareBytesAt], &marks, sizeof marks);
    for (const size_t end : {size_t{size}, state.size()}) std::memcpy(&area[end], &lastMark, sizeof lastMark);
    return area;
}

// What the kernel would do on the way out, had the thread not been diverted.
user_regs_struct afterRestart(const Registers& registers) {
    user_regs_struct it = registers.general();
    if (!registers.systemCall()) return it;
    if (registers.result() <= kRestartIfAsked && registers.result() >= kRestartUnlessHandled) {
        it.rax = it.orig_rax;
        it.rip -= raw(kCallInstructionLength);
    } else if (registers.result() == kRestartFromBlock) {
        it.rax = static_cast<uint64_t>(-EINTR);  // the return from a handler forgets the time that was left
    }
    return it;
}

}  // namespace

void prepareCall(Registers& registers, const SystemCall& call, Address instruction, Address stack) {
    user_regs_struct& it = registers.general();
    it.rip = raw(instruction);
    it.rsp = raw(stack);
    it.rax = static_cast<uint64_t>(call.number);
    it.orig_rax = UINT64_MAX;
    it.eflags &= ~kDirectionFlag;
    it.rdi = call.arguments[0];
    it.rsi = call.arguments[1];
    it.rdx = call.arguments[2];
    it.r10 = call.arguments[3];
    it.r8 = call.arguments[4];
    it.r9 = call.arguments[5];
}

void setExtendedState(int64_t thread, std::span<const std::byte> state) {
    iovec from{const_cast<std::byte*>(state.data()), state.size()};
    ptrace(PTRACE_SETREGSET, static_cast<pid_t>(thread),
           state.size() < kHeaderEnd ? NT_PRFPREG : NT_X86_XSTATE, &from);
}

std::string_view callAndReturnCode() {
    return "\x0f\x05\xc3";
}

std::string_view signalReturnCode() {
    return {"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};
}

ReturnFrame returnFrame(Address top, Address signalReturn, const Registers& registers,
                        std::span<const std::byte> extendedState, uint64_t signalMask) {
    constexpr unsigned long kHasExtendedStateAndStackSegment = 7;
    constexpr int kInvalidStackFlags = 0x7fff;  // so that the thread keeps its alternate signal stack
    const std::vector<std::byte> area = asInSignalFrame(extendedState);
    const Address areaAt{(raw(top) - area.size()) & ~uint64_t{63}};
    const Address contextAt{(raw(areaAt) - sizeof(ucontext_t)) & ~uint64_t{15}};

    const user_regs_struct it = afterRestart(registers);
    // In the order of REG_R8 to REG_CSGSFS.
    const uint64_t general[] = {it.r8,
                                it.r9,
                                it.r10,
                                it.r11,
                                it.r12,
                                it.r13,
                                it.r14,
                                it.r15,
                                it.rdi,
                                it.rsi,
                                it.rbp,
                                it.rbx,
                                it.rdx,
                                it.rax,
                                it.rcx,
                                it.rsp,
                                it.rip,
                                it.eflags,
                                it.cs | it.ss << 48};
    ucontext_t context{};
    context.uc_flags = kHasExtendedStateAndStackSegment;
    context.uc_stack.ss_flags = kInvalidStackFlags;
    std::memcpy(context.uc_mcontext.gregs, general, sizeof general);
    context.uc_mcontext.fpregs = area.empty() ? nullptr : reinterpret_cast<fpregset_t>(raw(areaAt));
    std::memcpy(&context.uc_sigmask, &signalMask, sizeof signalMask);

    ReturnFrame frame{contextAt - Bytes{sizeof signalReturn}, {}};
    frame.bytes.resize(raw(areaAt - frame.begin));
    std::memcpy(frame.bytes.data(), &signalReturn, sizeof signalReturn);
    std::memcpy(frame.bytes.data() + sizeof signalReturn, &context, sizeof context);
    frame.bytes.insert(frame.bytes.end(), area.begin(), area.end());
    return frame;
}

void returnThrough(Address callAndReturn, ReturnFrame& frame) {
    // The bare return comes first only to keep the stack aligned.
    const Address returns[] = {callAndReturn + kCallInstructionLength, callAndReturn};
    const auto bytes = std::as_bytes(std::span(returns));
    frame.bytes.insert(frame.bytes.begin(), bytes.begin(), bytes.end());
    frame.begin = frame.begin - Bytes{bytes.size()};
}

// A context has the code segment of user programs, and points to its floating-point state just above.
std::vector<InterruptedState> interruptedStatesIn(Address begin, std::span<const uint64_t> words) {
    constexpr uint64_t kUserCodeSegment = 0x33;
    constexpr uint64_t kFarthestState = 1024;
    std::vector<InterruptedState> states;
    for (size_t i = 0; i + NGREG < words.size(); ++i) {
        const Address at = begin + Bytes{i * sizeof(uint64_t)};
        const uint64_t stateAt = words[i + NGREG];
        if ((words[i + REG_CSGSFS] & 0xffff) == kUserCodeSegment && stateAt % 64 == 0 &&
            stateAt - raw(at) < kFarthestState) {
            states.push_back({at + Bytes{REG_RIP * sizeof(uint64_t)}, Address{words[i + REG_RIP]},
                              Address{words[i + REG_RSP]}});
        }
    }
    return states;
}

}  // namespace heapscape::recorder
