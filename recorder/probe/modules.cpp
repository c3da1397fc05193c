#include "recorder/probe/modules.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include <algorithm>

#include "recorder/probe/loader.h"

namespace heapscape::probe {

namespace {

constexpr size_t kMaxModules = 4096;
constexpr size_t kMaxPath = 4096;

struct Announced {
    const link_map* object;
    uintptr_t begin;
};

SleepingLock lock;  // guards `announced` and its counts
Announced announced[kMaxModules];
size_t count;
size_t startupCount;  // these come first, and are never unloaded
std::atomic<uint32_t> unloads;
std::atomic<bool> loaderHasAllocated;
const link_map* loader;
char executable[kMaxPath];

// Returns the module's first address, or 0 if the collector was not told.
uintptr_t send(Writer& self, const link_map* object) {
    const ModuleRecord record = describeModule(object);
    const char* path = object == firstObject() ? executablePath() : object->l_name;
    return record.end != 0 && writeRecord(self, record, path, kMaxPath) ? record.begin : 0;
}

bool announce(Writer& self, const link_map* object) {
    if (std::any_of(announced, announced + count,
                    [&](const Announced& known) { return known.object == object; }))
        return true;
    const uintptr_t begin = count < kMaxModules ? send(self, object) : 0;
    if (begin != 0) announced[count++] = {object, begin};
    return begin != 0;
}

void announceUnloads(Writer& self) {
    for (size_t i = count; i-- > startupCount;) {
        if (objectAt(announced[i].begin) == announced[i].object) continue;
        // Should the record be lost, the counts never agree again, and stacks are always sent as copies.
        unloads.fetch_add(1);
        writeValue(self, RecordKind::ModuleUnloaded, announced[i].begin);
        announced[i] = announced[--count];
        forgetKnownCode();
    }
}

}  // namespace

void announceModules(Writer& self) {
    // After a fork, the thread that held the lock may be gone, and the loader's list may be in mid-change.
    lock.unlock();
    lock.lock();
    unloads = 0;
    forgetKnownCode();
    if (startupCount == 0) {
        for (const link_map* object = firstObject(); object != nullptr; object = object->l_next) {
            if (extentOf(object).contains(Address{_r_debug.r_brk})) loader = object;
            announce(self, object);
        }
        startupCount = count;
    } else {
        count = startupCount;
        for (size_t i = 0; i < count; ++i) send(self, announced[i].object);
    }
    lock.unlock();
}

bool announceCode(Writer& self, uintptr_t pc) {
    if (isKnownCode(pc)) return true;
    const link_map* object = objectAt(pc);
    if (object == nullptr || object == loader) return object != nullptr;
    lock.lock();
    // Asked again: a word of the stack may be left over from a module that went while we waited.
    if (objectAt(pc) == object && announce(self, object)) rememberCode(pc);
    lock.unlock();
    return true;
}

void announceCodeAmong(Writer& self, const uintptr_t* words, size_t wordCount) {
    if (!loaderHasAllocated.load(std::memory_order_relaxed)) return;
    for (size_t i = 0; i < wordCount; ++i) {
        // Libraries are mapped far up; this passes over most small numbers.
        const uintptr_t pc = machine::withoutSignature(words[i]);
        if (pc >> 32 != 0 && pc >> machine::kAddressBits == 0) announceCode(self, pc);
    }
}

void noticeCaller(Writer& self, uintptr_t pc) {
    if (objectAt(pc) != loader) {
        announceCode(self, pc);
        return;
    }
    loaderHasAllocated.store(true, std::memory_order_relaxed);
    lock.lock();
    announceUnloads(self);
    lock.unlock();
}

uint32_t moduleUnloads() {
    return unloads.load(std::memory_order_acquire);
}

const char* executablePath() {
    // With no interpreter's address, the loader itself was run, and is what /proc would name.
    const bool known = executable[0] != 0 ||
                       (getauxval(AT_BASE) != 0 &&
                        systemCall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", executable, kMaxPath - 1) > 0);
    return known ? executable : reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

}  // namespace heapscape::probe
