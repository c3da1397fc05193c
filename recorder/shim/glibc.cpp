#include "recorder/shim/glibc.h"

namespace heapscape::shim::glibc {

KnownHeap knownHeaps[kMaxHeaps];
std::atomic<void*> knownBreak;

namespace {

// Gives each key a small number, in order of first appearance. Lock-free, so safe across a fork.
template <size_t Slots>
class Numbering {
public:
    static constexpr size_t kFull = Slots;

    size_t of(uintptr_t key) {
        for (size_t number = 0; number < Slots; ++number) {
            uintptr_t found = keys_[number].load(std::memory_order_relaxed);
            if (found == 0 && keys_[number].compare_exchange_strong(found, key)) return number;
            if (found == key) return number;
        }
        return kFull;
    }
    void clear() {
        for (size_t number = 0; number < Slots && keys_[number] != 0; ++number) keys_[number] = 0;
    }

private:
    std::atomic<uintptr_t> keys_[Slots];
};

probe::HeapNumber heapNumber;
bool heapsAreAligned;
Numbering<4096> arenas;

// Null once the table is full.
KnownHeap* knownHeapAt(uintptr_t base) {
    for (size_t step = 0; step < kMaxHeaps; ++step) {
        KnownHeap& known = knownHeaps[(base / kHeapAlignment + step) % kMaxHeaps];
        uintptr_t found = known.base.load(std::memory_order_relaxed);
        if ((found == 0 && known.base.compare_exchange_strong(found, base)) || found == base) return &known;
    }
    return nullptr;
}

ArenaId idOfArena(uintptr_t address) {
    const size_t number = arenas.of(address);
    return number == arenas.kFull ? ArenaId::None : static_cast<ArenaId>(number + 1);
}

void noteResize(ArenaId arena, uintptr_t oldEnd, uintptr_t newEnd) {
    if (newEnd > oldEnd)
        probe::note(onHeap(heapNumber, NoteKind::Map), arena, reinterpret_cast<void*>(oldEnd),
                    newEnd - oldEnd);
    if (newEnd < oldEnd)
        probe::note(onHeap(heapNumber, NoteKind::Unmap), arena, reinterpret_cast<void*>(newEnd),
                    oldEnd - newEnd);
}

}  // namespace

void forget() {
    arenas.clear();
    for (KnownHeap& known : knownHeaps) {
        if (known.base == 0) continue;
        known.base = 0;
        known.size = 0;
        known.arena = 0;
    }
}

void start(probe::HeapNumber heap, bool areAligned, std::span<const uintptr_t> threadHeaps) {
    heapNumber = heap;
    heapsAreAligned = areAligned;
    for (const uintptr_t base : threadHeaps) {
        const auto* header = reinterpret_cast<const HeapHeader*>(base);
        KnownHeap* known = knownHeapAt(base);
        if (known == nullptr) break;
        known->arena = header->arena << 16 | raw(idOfArena(header->arena));
        known->size = header->size.load();
    }
    knownBreak = reinterpret_cast<void*>(probe::systemCall(SYS_brk, 0));
}

bool knowsArenas() {
    return heapsAreAligned;
}

void noteBreak() {
    void* const now = *breakPlace;
    if (now == nullptr) return;
    noteResize(ArenaId{0}, reinterpret_cast<uintptr_t>(knownBreak.exchange(now)),
               reinterpret_cast<uintptr_t>(now));
}

// If another thread has just taken the move for the allocator's, this takes that note back.
void skipBreak(void* from, void* to) {
    if (knownBreak == nullptr) return;
    noteResize(ArenaId{0}, reinterpret_cast<uintptr_t>(knownBreak.exchange(to)),
               reinterpret_cast<uintptr_t>(from));
}

void noteOwnMapping(NoteKind kind, const void* block) {
    const size_t* chunk = static_cast<const size_t*>(block) - 2;
    const size_t offset = offsetInMapping(block);
    probe::note(onHeap(heapNumber, kind), ArenaId::None, reinterpret_cast<const char*>(chunk) - offset,
                offset + (chunk[1] & ~kFlags) + tailOfMapping(block));
}

ArenaId threadArenaOf(const void* block) {
    if (!heapsAreAligned) return ArenaId::None;
    const uintptr_t base = reinterpret_cast<uintptr_t>(block) & ~(kHeapAlignment - 1);
    const auto* header = reinterpret_cast<const HeapHeader*>(base);
    KnownHeap* known = knownHeapAt(base);
    if (known == nullptr) return idOfArena(header->arena);
    if (known->arena.load(std::memory_order_relaxed) >> 16 != header->arena)
        known->arena.store(header->arena << 16 | raw(idOfArena(header->arena)), std::memory_order_relaxed);
    const auto arena = static_cast<ArenaId>(known->arena.load(std::memory_order_relaxed) & 0xffff);
    const size_t size = header->size.load(std::memory_order_relaxed);
    if (size != known->size.load(std::memory_order_relaxed))
        noteResize(arena, base + known->size.exchange(size), base + size);
    return arena;
}

}  // namespace heapscape::shim::glibc
