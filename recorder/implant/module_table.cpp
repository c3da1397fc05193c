#include "recorder/implant/module_table.h"

#include <algorithm>
#include <utility>

#include "recorder/implant/briefing.h"
#include "recorder/probe/life_cycle.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/modules.h"

namespace heapscape::implant {
namespace {

using namespace probe;

constexpr size_t kMaxModules = 4096;

struct KnownModule {
    std::atomic<const link_map*> object;  // null if the place is free
    ModuleRecord record;
    bool isAnnounced;
    bool isListed;
    char path[512];  // the loader frees its own
};

SleepingLock tableLock;  // for changing `modules`
constinit KnownModule modules[kMaxModules]{};
std::atomic<size_t> placesUsed;
std::atomic<uint32_t> unloadCount;
bool hasReadList;
link_map implantObject;
link_map staticProgram;

std::span<KnownModule> usedPlaces() {
    return {modules, placesUsed.load(std::memory_order_acquire)};
}

const r_debug* loaderState() {
    return reinterpret_cast<const r_debug*>(briefing.loaderState);
}

KnownModule* moduleAt(uintptr_t address) {
    for (KnownModule& module : usedPlaces()) {
        if (module.object.load(std::memory_order_acquire) != nullptr && module.record.begin <= address &&
            address < module.record.end)
            return &module;
    }
    return nullptr;
}

bool tell(Writer& self, KnownModule& module) {
    if (!module.isAnnounced)
        module.isAnnounced = writeRecord(self, module.record, module.path, sizeof module.path);
    return module.isAnnounced;
}

KnownModule* placeOf(const link_map* object) {
    const std::span places = usedPlaces();
    const auto found =
        std::ranges::find_if(places, [&](const KnownModule& it) { return it.object == object; });
    return found == places.end() ? nullptr : &*found;
}

void list(const link_map* object, const char* path) {
    KnownModule* module = placeOf(object);
    if (module == nullptr) {
        const ModuleRecord record = describeModule(object);
        if (record.end == 0 || !isReadable(reinterpret_cast<uintptr_t>(path))) return;
        module = placeOf(nullptr);
        if (module == nullptr && placesUsed == kMaxModules) return;
        if (module == nullptr) module = &modules[placesUsed++];
        module->record = record;
        module->isAnnounced = false;
        const size_t length = strnlen(path, sizeof module->path - 1);
        std::memcpy(module->path, path, length);
        module->path[length] = 0;
        module->object.store(object, std::memory_order_release);
    }
    module->isListed = true;
}

// The loader calls after each change, so no object has been replaced by another at the same address.
void readList(Writer& self) {
    for (KnownModule& module : usedPlaces()) module.isListed = false;
    list(ownObject(), briefing.implantPath);
    const link_map* object = firstObject();
    for (size_t i = 0; i < kMaxModules && isReadable(reinterpret_cast<uintptr_t>(object)); ++i) {
        list(object, i == 0 ? executablePath() : object->l_name);
        object = object->l_next;
    }
    for (KnownModule& module : usedPlaces()) {
        if (module.isListed || module.object.exchange(nullptr) == nullptr || !module.isAnnounced) continue;
        // Should the record be lost, the counts never agree again, and stacks are always sent as copies.
        unloadCount.fetch_add(1);
        writeValue(self, RecordKind::ModuleUnloaded, module.record.begin);
        forgetKnownCode();
    }
}

void tellAll(Writer& self) {
    for (KnownModule& module : usedPlaces()) {
        if (module.object != nullptr) tell(self, module);
    }
}

}  // namespace

void forgetModules() {
    for (KnownModule& module : usedPlaces()) module.object = nullptr;
    hasReadList = false;
}

void followLoader() {
    if (loaderState() == nullptr || loaderState()->r_state != r_debug::RT_CONSISTENT) return;
    inProbe([](Writer& self) {
        isRecording(self);
        tableLock.lock();
        readList(self);
        tellAll(self);
        tableLock.unlock();
    });
}

}  // namespace heapscape::implant

namespace heapscape::probe {

using namespace implant;

uintptr_t* initialStack() {
    return reinterpret_cast<uintptr_t*>(briefing.initialStack);
}

const link_map* firstObject() {
    if (loaderState() != nullptr) return loaderState()->r_map;
    staticProgram.l_addr = briefing.programBias;
    return &staticProgram;
}

const link_map* ownObject() {
    implantObject.l_addr = raw(briefing.implant.begin);
    implantObject.l_ld = _DYNAMIC;
    return &implantObject;
}

const link_map* objectAt(uintptr_t address) {
    const KnownModule* module = moduleAt(address);
    return module == nullptr ? nullptr : module->object.load();
}

void announceModules(Writer& self) {
    // After a fork, the thread that held the lock may be gone, and the loader's list may be in mid-change.
    tableLock.unlock();
    tableLock.lock();
    unloadCount = 0;
    forgetKnownCode();
    if (!std::exchange(hasReadList, true)) readList(self);
    for (KnownModule& module : usedPlaces()) module.isAnnounced = false;
    tellAll(self);
    tableLock.unlock();
}

bool announceCode(Writer& self, uintptr_t pc) {
    if (isKnownCode(pc)) return true;
    if (moduleAt(pc) == nullptr) return false;
    tableLock.lock();
    if (KnownModule* module = moduleAt(pc); module != nullptr && tell(self, *module)) rememberCode(pc);
    tableLock.unlock();
    return true;
}

// Every module is announced as it is loaded.
void announceCodeAmong(Writer& /*self*/, const uintptr_t* /*words*/, size_t /*count*/) {}

void noticeCaller(Writer& self, uintptr_t pc) {
    announceCode(self, pc);
}

uint32_t moduleUnloads() {
    return unloadCount.load(std::memory_order_acquire);
}

const char* executablePath() {
    return briefing.description.executable;
}

}  // namespace heapscape::probe
