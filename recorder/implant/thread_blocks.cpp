#include "recorder/implant/thread_blocks.h"

#include <csignal>
#include <span>

#include "recorder/implant/briefing.h"
#include "recorder/probe/image.h"
#include "recorder/probe/threads.h"

namespace heapscape::implant {
namespace {

using namespace probe;

constexpr size_t kMaxBlocks = 8192;
constexpr uint64_t kChanging = 1;  // no thread's key
constexpr unsigned kSweptForNewThread = 4;

}  // namespace

struct alignas(64) Block {
    char variables[kThreadLocalBytes];
    std::atomic<bool> isTaken;
    std::atomic<Entry*> entry;  // null until the rest is filled in
    uintptr_t threadPointer;
    uint32_t id;
};

constinit Entry entries[kEntries + kNeighbours]{};
intptr_t idOffset;
size_t writerOffset;
size_t entryStateOffset;
__thread EntryState entryState;

namespace {

constinit Block blocks[kMaxBlocks]{};
constinit Block spare{};  // shared by the threads that get none, whose calls count as lost
std::atomic<size_t> blocksUsed;
std::atomic<size_t> nextSwept;
std::atomic<bool> idWasSought;

Writer& writerIn(Block& block) {
    return *reinterpret_cast<Writer*>(block.variables + writerOffset);
}

void findIdOffset(uintptr_t threadPointer) {
    const long id = systemCall(SYS_gettid);
    for (const intptr_t offset : machine::kThreadIdOffsets) {
        const uintptr_t place = threadPointer + static_cast<uintptr_t>(offset);
        if (idOffset == 0 && isReadable(place) && *reinterpret_cast<const uint32_t*>(place) == id)
            idOffset = offset;
    }
}

// The kernel does the comparing, since the stack may have been unmapped.
bool hasEnded(const Block& block) {
    const uintptr_t place = block.threadPointer + static_cast<uintptr_t>(idOffset);
    const long result = systemCall(SYS_futex, place, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, place, block.id);
    return result == -EAGAIN || result == -EFAULT;
}

void clear(Block& block) {
    const Writer& gone = writerIn(block);
    if (gone.ring != nullptr && *gone.currentGeneration == gone.generation)
        __atomic_store_n(&gone.ring->life.__data.__lock, FUTEX_OWNER_DIED, __ATOMIC_RELEASE);
    std::memset(block.variables, 0, sizeof block.variables);
}

void freeIfEnded(Block& block) {
    Entry* entry = block.entry.load(std::memory_order_acquire);
    if (entry == nullptr) return;
    uint64_t key = entry->key.load(std::memory_order_acquire);
    if (key != keyOf(block.threadPointer, block.id) || !hasEnded(block) ||
        !entry->key.compare_exchange_strong(key, kChanging))
        return;
    block.entry = nullptr;
    clear(block);
    block.isTaken = false;
    entry->key = 0;
}

// An earlier thread had this stack, or this one has another id since it has forked.
Entry* takeOver(uintptr_t threadPointer) {
    Entry* first = firstEntryOf(threadPointer);
    for (Entry* entry = first; entry != first + kNeighbours; ++entry) {
        uint64_t key = entry->key.load(std::memory_order_acquire);
        if (key <= kChanging || entry->block->threadPointer != threadPointer ||
            !entry->key.compare_exchange_strong(key, kChanging))
            continue;
        if (systemCall(SYS_getpid) == image.pid) clear(*entry->block);
        return entry;
    }
    return nullptr;
}

Block* takeBlock() {
    for (size_t index = 0; index < kMaxBlocks; ++index) {
        if (blocks[index].isTaken.load(std::memory_order_relaxed) || blocks[index].isTaken.exchange(true))
            continue;
        for (size_t used = blocksUsed; used <= index && !blocksUsed.compare_exchange_weak(used, index + 1);) {
        }
        return &blocks[index];
    }
    return nullptr;
}

Entry* takeEntry(uintptr_t threadPointer) {
    Entry* first = firstEntryOf(threadPointer);
    for (Entry* entry = first; entry != first + kNeighbours; ++entry) {
        if (uint64_t none = 0; !entry->key.compare_exchange_strong(none, kChanging)) continue;
        if (Block* block = takeBlock()) {
            entry->block = block;
            return entry;
        }
        entry->key = 0;
        break;
    }
    return nullptr;
}

Block* lookUp(uintptr_t threadPointer) {
    const uint64_t key = keyOf(threadPointer, idAt(threadPointer));
    const Entry* first = firstEntryOf(threadPointer);
    for (const Entry* entry = first; entry != first + kNeighbours; ++entry) {
        if (entry->key.load(std::memory_order_relaxed) == key) return entry->block;
    }
    return nullptr;
}

Block& spareBlock() {
    Writer& shared = writerIn(spare);
    shared.busy = true;
    shared.currentGeneration = image.currentGeneration;
    shared.generation = *image.currentGeneration;
    shared.header = image.header;
    return spare;
}

Block& admitThread(uintptr_t threadPointer) {
    const bool isFirst = !idWasSought.exchange(true);
    if (isFirst) findIdOffset(threadPointer);
    // A signal handler may have come first.
    if (Block* block = lookUp(threadPointer)) return *block;
    Entry* entry = takeOver(threadPointer);
    if (entry == nullptr) entry = takeEntry(threadPointer);
    if (entry == nullptr) return spareBlock();
    Block& block = *entry->block;
    block.threadPointer = threadPointer;
    block.id = idAt(threadPointer);
    block.entry = entry;
    entry->key = keyOf(threadPointer, block.id);
    return block;
}

[[gnu::noinline]] void findOffsets(const Block& own) {
    entryStateOffset = static_cast<size_t>(reinterpret_cast<char*>(&entryState) - own.variables);
    writerOffset = static_cast<size_t>(reinterpret_cast<char*>(&writer) - own.variables);
}

[[gnu::noinline]] char* findSlowly(uintptr_t threadPointer, uintptr_t offset) {
    if (Block* block = lookUp(threadPointer)) return block->variables + offset;
    const uint64_t allSignals = UINT64_MAX;
    uint64_t mask = 0;
    systemCall(SYS_rt_sigprocmask, SIG_SETMASK, &allSignals, &mask, sizeof mask);
    Block& block = admitThread(threadPointer);
    if (&block != &spare) findOffsets(block);
    systemCall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof mask);
    return block.variables + offset;
}

}  // namespace

bool anyThreadHasEntered() {
    for (Block& block : std::span(blocks, blocksUsed)) {
        // In a forked child, the other threads vanished wherever they were.
        if (block.entry != nullptr && writerIn(block).busy && !hasEnded(block)) return true;
    }
    return false;
}

EntryState* findEntryState() {
    return &entryState;
}

void sweepThreads(unsigned most) {
    const size_t used = blocksUsed;
    for (size_t i = 0; i < most && i < used; ++i) freeIfEnded(blocks[nextSwept++ % used]);
}

struct ThreadLocalIndex {
    uintptr_t module;
    uintptr_t offset;
};

extern "C" [[gnu::used]] void* __tls_get_addr(const ThreadLocalIndex* index) {
    char* const variables = variablesAtFirstTry();
    return variables != nullptr ? variables + index->offset
                                : findSlowly(machine::threadIdentity(), index->offset);
}

}  // namespace heapscape::implant

namespace heapscape::probe {

void holdForLife(Ring& ring) {
    __atomic_store_n(&ring.life.__data.__lock, 0, __ATOMIC_RELEASE);
    implant::sweepThreads(implant::kSweptForNewThread);
}

// A thread's end is noticed only afterwards, by a sweep.
void watchForThreadEnd() {}

}  // namespace heapscape::probe
