#include "recorder/replay/player/blocks.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "recorder/machine/machine.h"
#include "recorder/replay/player/arenas.h"
#include "recorder/replay/player/subject.h"
#include "recorder/replay/player/threads.h"

namespace heapscape::replay::blocks {
namespace {

constexpr size_t kHead = 1024;
constexpr size_t kPagesChecked = 8;

struct Slot {
    char* block;
    size_t touched;
    std::atomic<uint32_t> turn;
};

Stage* stage;
Slot* slots;
size_t pageSize;
uint64_t clockCost;  // in cycles, of timing nothing

char markOf(SlotNumber slot) {
    return static_cast<char>(slot % 251 + 1);
}

// Looks at a few pages only, so that growing a large block in small steps stays cheap.
bool holds(const char* block, size_t size, char mark) {
    const size_t head = std::min(size, kHead);
    if (block[0] != mark || std::memcmp(block, block + 1, head - 1) != 0) return false;
    if (size <= pageSize) return true;
    const size_t stride = (size / pageSize / kPagesChecked + 1) * pageSize;
    for (size_t offset = stride; offset < size; offset += stride) {
        if (block[offset] != mark) return false;
    }
    return true;
}

void check(SlotNumber number) {
    const Slot& slot = slots[number];
    const char mark = markOf(number);
    if (slot.block[slot.touched - 1] != mark || !holds(slot.block, slot.touched, mark))
        fail(Fault::Overwritten, slot.touched);
}

void touch(SlotNumber number, size_t size) {
    Slot& slot = slots[number];
    const char mark = markOf(number);
    size = std::max(size, slot.touched);
    if (slot.touched < kHead) std::memset(slot.block, mark, std::min(size, kHead));
    for (size_t offset = (slot.touched + pageSize - 1) & ~(pageSize - 1); offset < size; offset += pageSize)
        slot.block[offset] = mark;
    slot.block[size - 1] = mark;
    slot.touched = size;
}

// Without the fence, a short call would run in the shadow of the reading and seem to cost nothing.
uint64_t startTiming() {
    const uint64_t now = machine::cycleCounter();
    machine::awaitInstructions();
    return now;
}

template <typename Call>
[[gnu::always_inline]] inline void timed(LaneNumber lane, Call&& call) {
    if (stage->setup.describes) return call();
    const uint64_t begin = startTiming();
    call();
    const uint64_t cycles = std::max(machine::cycleCounter(), begin + clockCost) - begin - clockCost;
    LaneAccount& account = stage->lanes[lane];
    ++account.calls;
    account.cycles += cycles;
    account.worstCycles = std::max(account.worstCycles, cycles);
    ++account.latencies[latencyBucket(cycles)];
}

// Unless asked, a block need only suit the types that could fill it exactly, and pointers.
size_t alignmentOf(const Step& step) {
    if (step.action == Action::Aligned) return std::max(size_t{1} << step.detail, sizeof(void*));
    return step.size % alignof(max_align_t) == 0 ? alignof(max_align_t)
           : step.size >= sizeof(void*)          ? sizeof(void*)
                                                 : 1;
}

void allocate(const Step& step) {
    Slot& slot = slots[step.slot];
    const size_t alignment = alignmentOf(step);
    void* block = nullptr;
    if (step.action == Action::Malloc) {
        timed(step.lane, [&] { block = std::malloc(step.size); });
    } else if (step.action == Action::Calloc) {
        timed(step.lane, [&] { block = threads::allocatorsCalloc(1, step.size); });
    } else if (step.action == Action::Realloc) {
        check(step.slot);
        timed(step.lane, [&] { block = std::realloc(slot.block, step.size); });
    } else {
        timed(step.lane,
              [&] { block = posix_memalign(&block, alignment, step.size) == 0 ? block : nullptr; });
    }
    if (block == nullptr) fail(Fault::Refused, step.size);
    if ((reinterpret_cast<uintptr_t>(block) & (alignment - 1)) != 0) fail(Fault::Misaligned, step.size);
    slot.block = static_cast<char*>(block);
    slot.touched = std::min(slot.touched, step.size);
    if (step.action == Action::Calloc && !holds(slot.block, step.size, 0))
        fail(Fault::DirtyCalloc, step.size);
    if (step.action == Action::Realloc && !holds(slot.block, slot.touched, markOf(step.slot)))
        fail(Fault::LostInRealloc, step.size);
    touch(step.slot, step.touchFollows ? 1 : step.size);
}

void release(const Step& step) {
    Slot& slot = slots[step.slot];
    check(step.slot);
    timed(step.lane, [&] { threads::allocatorsFree(slot.block); });
    slot.block = nullptr;
    slot.touched = 0;
}

void act(const Step& step) {
    if (step.action <= Action::Realloc) return allocate(step);
    if (step.action == Action::Free) return release(step);
    if (step.action == Action::Touch) return touch(step.slot, step.size);
    if (step.action == Action::Attach) return arenas::attach(static_cast<ArenaId>(step.size));
    if (step.action >= Action::Mallopt) timed(step.lane, [&] { subject::tune(step, *stage); });
}

Address addressIn(SlotNumber slot) {
    return Address{reinterpret_cast<uintptr_t>(slots[slot].block)};
}

// Checking a block before its release would miss the cache twice. Timed passes do without this, as the
// program did.
[[gnu::always_inline]] inline void prefetchAfter(uint32_t index) {
    constexpr uint32_t kAhead = 8;
    if (index + 2 * kAhead >= stage->stepCount) return;
    if (const Step& far = stage->steps[index + 2 * kAhead]; usesSlot(far.action))
        __builtin_prefetch(&slots[far.slot]);
    const Step& near = stage->steps[index + kAhead];
    if (near.action != Action::Free && near.action != Action::Realloc) return;
    const Slot& slot = slots[near.slot];
    for (size_t offset = 0; offset < std::min(slot.touched, kHead); offset += 64)
        __builtin_prefetch(slot.block + offset);
    __builtin_prefetch(slot.block + slot.touched);
}

void actAndDescribe(const Step& step, Result& result) {
    result = {{}, {}, {}, ArenaId::None};
    if (step.action == Action::Realloc || step.action == Action::Free) result.released = addressIn(step.slot);
    if (step.action == Action::Free) result.arena = subject::arenaOf(slots[step.slot].block);
    if (step.action == Action::Peek) result.released = addressIn(step.slot) + Bytes{step.size};
    if (step.action == Action::Carve) result.returned = addressIn(step.slot) + Bytes{step.size};
    act(step);
    if (step.action > Action::Realloc) return;
    result.returned = addressIn(step.slot);
    result.usable = subject::usableSize(slots[step.slot].block);
    result.arena = subject::arenaOf(slots[step.slot].block);
}

}  // namespace

void start(Stage& shared) {
    stage = &shared;
    pageSize = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    slots = static_cast<Slot*>(ownMemory((size_t{shared.setup.slots} + 1) * sizeof(Slot), MAP_POPULATE));
    clockCost = UINT64_MAX;
    for (int attempt = 0; attempt < 1000; ++attempt) {
        const uint64_t begin = startTiming();
        clockCost = std::min(clockCost, machine::cycleCounter() - begin);
    }
}

void perform(uint32_t index) {
    if (!stage->setup.describes) return act(stage->steps[index]);
    prefetchAfter(index);
    stage->currentStep.store(index, std::memory_order_relaxed);
    actAndDescribe(stage->steps[index], stage->results[index]);
}

void performInTurn(uint32_t index) {
    const Step& step = stage->steps[index];
    if (!usesSlot(step.action)) return act(step);
    std::atomic<uint32_t>& turn = slots[step.slot].turn;
    while (turn.load(std::memory_order_acquire) != stage->turns[index]) sched_yield();
    act(step);
    turn.store(stage->turns[index] + 1, std::memory_order_release);
}

void checkAll() {
    for (SlotNumber slot = 0; slot < stage->setup.slots; ++slot) {
        if (slots[slot].block != nullptr) check(slot);
    }
}

void fail(Fault fault, uint64_t size) {
    stage->fault = fault;
    stage->faultSize = size;
    _exit(EXIT_FAILURE);
}

void* ownMemory(size_t size, int flags) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    if (memory == MAP_FAILED) fail(Fault::NoResources, size);
    return memory;
}

}  // namespace heapscape::replay::blocks
