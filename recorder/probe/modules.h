// Tells the collector which module each address belongs to, before any record that uses the address.
//
// Modules present at start-up are announced at once, later ones when their code first turns up. No
// wrapper around dlopen or dlclose is needed: the loader allocates before it maps anything, so checking
// for unloaded modules on its allocations is always in time for an address that is being reused.
#pragma once

#include "recorder/probe/ring_writer.h"

struct link_map;

namespace heapscape::probe {

// A cache of granules whose module has been announced. The loader's own are never in it.
constexpr size_t kKnownCodeSlots = 2048;
[[gnu::visibility("hidden")]] extern std::atomic<uintptr_t> knownCode[kKnownCodeSlots];

inline bool isKnownCode(uintptr_t pc) {
    const uintptr_t granule = pc / machine::kProtectionGranule;
    return knownCode[granule % kKnownCodeSlots].load(std::memory_order_acquire) == granule;
}

void rememberCode(uintptr_t pc);
void forgetKnownCode();
// Its end is 0 if its headers cannot be read.
ModuleRecord describeModule(const link_map* object);

// At start-up, and again in a forked child.
void announceModules(Writer& self);
// Returns whether pc lies in a module at all.
bool announceCode(Writer& self, uintptr_t pc);
// For words of a stack, any of which might be a return address.
void announceCodeAmong(Writer& self, const uintptr_t* words, size_t count);
void noticeCaller(Writer& self, uintptr_t pc);

uint32_t moduleUnloads();
// The loader does not know the program's own path.
const char* executablePath();

}  // namespace heapscape::probe
