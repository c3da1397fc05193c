// Finds the allocators that a module holds, and every function through which a program can make or end one
// of their blocks. Addresses are those in the file: add the load bias.
//
// Recording only some of an allocator's calls would give a confident report on a part of its heap. So an
// allocator comes with an obstacle if any call could miss the entries: when the module is stripped, so that
// some entries have no name, or when the compiler has copied an entry into its callers, which shows in calls
// of the allocator's slow paths from outside it.
#pragma once

#include "formats/allocators.h"
#include "recorder/machine/relocation.h"
#include "recorder/probe/call_shape.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

struct EntryPoint {
    std::string name;
    probe::CallShape shape;
    Address address;
    Code bytes;
    Code after;
};

struct ModuleAllocator {
    const KnownAllocator* allocator;
    std::string version{};  // empty if unknown
    std::string prefix{};   // of jemalloc's names
    // Why it cannot be recorded, as a clause such as "the file is stripped". If set, the rest is empty.
    std::string obstacle{};

    bool isOwnLibrary = false;  // the module is the allocator's shared library, or the C library
    bool definesMalloc = false;
    AddressRange extent{};  // of the module
    std::vector<EntryPoint> entries{};
    std::vector<Address> branchTargets{};  // of all its code, sorted
    // As in probe::PatchedHeap.
    std::vector<AddressRange> code{};
    AddressRange bookkeeping{};
    Address usableSize{};
    Address roundedSize{};
    Address sizeClasses{};
    Address visitBlocks{};
    Address builtInSettings{};  // jemalloc's malloc_conf
};

// glibc is found in its shared library, and in a static program that has its symbols. `path` serves to find a
// separate debug file. An allocator that a runtime merely bundles is left out.
std::vector<ModuleAllocator> findAllocators(const Descriptor& file, const std::string& path);

}  // namespace heapscape::recorder
