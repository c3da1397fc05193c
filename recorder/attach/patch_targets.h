// Finds what is to be patched in a process: the allocator that serves the program, and the functions of libc
// and the loader that the implant follows. It only reads, so the process may run meanwhile.
#pragma once

#include <map>

#include "recorder/attach/entry_points.h"
#include "recorder/system/process_folder.h"

namespace heapscape::recorder {

struct PatchedModule {
    std::string path;  // as the process sees it
    uint64_t bias = 0;
    AddressRange extent{};  // with the bias
};

struct SystemFunction {
    size_t hook;  // among ImplantFile::systemHooksAt()
    std::string name;
    Address address;  // with the bias
    Code bytes;
    Code after;
};

struct SystemModule {
    PatchedModule module;
    std::vector<SystemFunction> functions{};
};

struct PatchTargets {
    ModuleAllocator allocator;
    PatchedModule allocatorModule;
    std::vector<SystemModule> system{};
    // As in implant::Briefing.
    std::vector<uint64_t> auxiliaryVector{};
    uint64_t programBias = 0;
    Address loaderState{};
    Address breakPlace{};

    // The same for the same functions at the same addresses.
    uint64_t digest() const;
};

// Remembers what it has read of each file, since a service's processes share theirs.
class PatchTargetFinder {
public:
    // Throws Refusal.
    PatchTargets find(const ProcessFolder& process);

private:
    std::map<std::pair<dev_t, ino_t>, std::vector<ModuleAllocator>> allocators_;
};

// Before a static program is started. Throws Error unless its allocator could be patched.
void requirePatchable(const std::string& program);

}  // namespace heapscape::recorder
