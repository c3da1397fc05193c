#include "recorder/attach/thread_moves.h"

#include <sys/syscall.h>

#include <algorithm>

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kLongestLeaving = milliseconds(10);
constexpr Nanoseconds kPatienceWithOne = milliseconds(1000);
// A stack that lies in the heap has no end that could be seen.
constexpr Bytes kDeepestStack{8 << 20};
constexpr size_t kMostStacksOfThread = 8;

bool isAllocating(const StoppedProcess& process, const StoppedThread& thread, const PatchTargets& targets) {
    constexpr long kOfAllocators[] = {SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_madvise, SYS_mprotect};
    constexpr Bytes kGlibcBeforeItsEntries{48 << 10};
    const ModuleAllocator& allocator = targets.allocator;
    const Bytes bias{targets.allocatorModule.bias};
    const std::optional<long> call = thread.registers.systemCall();
    // glibc waits for an arena in a function that has no frame, or before 2.30 saves two registers.
    if (std::array<Address, 3> top; call == SYS_futex && allocator.bookkeeping.size() != Bytes{} &&
                                    readMemory(process.memory(), thread.registers.stackPointer(),
                                               std::as_writable_bytes(std::span(top)))) {
        const AddressRange inMalloc{allocator.bookkeeping.begin + bias - kGlibcBeforeItsEntries,
                                    allocator.bookkeeping.end + bias};
        return inMalloc.contains(top.front()) || inMalloc.contains(top.back());
    }
    if (call) return std::ranges::count(kOfAllocators, *call) != 0;
    const Address pc = thread.registers.instructionPointer() - bias;
    const auto range =
        std::ranges::partition_point(allocator.code, [&](AddressRange it) { return it.end <= pc; });
    return range != allocator.code.end() && range->contains(pc);
}

std::vector<uint64_t> stackFrom(const StoppedProcess& process, std::span<const MapEntry> mappings,
                                AddressRange& range) {
    const auto mapping = std::ranges::partition_point(
        mappings, [&](const MapEntry& it) { return it.range.end <= range.begin; });
    if (mapping == mappings.end() || !mapping->range.contains(range.begin)) return {};
    range.end = std::min({range.end, mapping->range.end, range.begin + kDeepestStack});
    std::vector<uint64_t> words(raw(range.size()) / sizeof(uint64_t));
    if (!readMemory(process.memory(), range.begin, std::as_writable_bytes(std::span(words)))) words.clear();
    return words;
}

// A handler may run on a stack of its own, and have interrupted another handler on the first.
void moveHandlers(const StoppedProcess& process, std::span<const MapEntry> mappings,
                  const Registers& registers, const PatchPlan& plan) {
    std::vector<AddressRange> seen;
    std::vector<Address> unseen{registers.stackPointer()};
    while (!unseen.empty() && seen.size() < kMostStacksOfThread) {
        const Address top{raw(unseen.back()) / sizeof(uint64_t) * sizeof(uint64_t)};
        unseen.pop_back();
        if (std::ranges::any_of(seen, [&](AddressRange it) { return it.contains(top); })) continue;
        const Address descriptor = registers.threadPointer();
        AddressRange& range =
            seen.emplace_back(AddressRange{top, descriptor > top ? descriptor : Address{UINT64_MAX}});
        const std::vector<uint64_t> words = stackFrom(process, mappings, range);
        for (const InterruptedState& state : interruptedStatesIn(top, words)) {
            const Address moved = plan.resumeAt(state.instructionPointer);
            if (moved != state.instructionPointer)
                writeMemory(process.memory(), state.instructionPointerAt,
                            std::as_bytes(std::span(&moved, 1)));
            unseen.push_back(state.stackPointer);
        }
    }
}

}  // namespace

size_t letThreadsLeave(StoppedProcess& process, const PatchTargets& targets) {
    const Nanoseconds end = process.pause() + kLongestLeaving;
    for (;;) {
        std::vector<int64_t> inside;
        for (const StoppedThread& thread : process.threads()) {
            if (isAllocating(process, thread, targets)) inside.push_back(thread.id);
        }
        if (inside.empty() || process.pause() > end) return inside.size();
        process.advance(inside, kPatienceWithOne);
    }
}

void moveThreadsOff(StoppedProcess& process, const PatchPlan& plan) {
    const std::string maps = process.process().text("maps");
    const std::vector<MapEntry> mappings = parseMemoryMap(maps);
    for (StoppedThread thread : std::vector(process.threads())) {
        const Address pc = thread.registers.instructionPointer();
        const Address moved = plan.resumeAt(pc);
        thread.registers.setInstructionPointer(moved);
        if (moved != pc) process.setRegisters(thread.id, thread.registers);
        moveHandlers(process, mappings, thread.registers, plan);
    }
}

}  // namespace heapscape::recorder
