// The places outside the heap that point into it: variables, threads and other memory.
//
// That is all the private memory that the process has written to, but for the allocators' own, and for the
// part of each stack that lies below its stack pointer. Shared memory is left out: other processes write it
// too, so its words would be their pointers as likely as ours.
#pragma once

#include "formats/pointer_scan.h"
#include "recorder/inspect/pointer_graph.h"

namespace heapscape::recorder {

struct ScanRoot {
    // Where several roots lead to a block, the one that says most is its holder.
    enum class Rank : uint8_t { ProgramVariable, LibraryVariable, Thread, Mapping };

    Rank rank = Rank::Mapping;
    std::string name{};    // the same in every run of the program
    std::string module{};  // of a variable
    std::vector<Link> links{};
};

struct ScanRoots {
    std::vector<ScanRoot> roots;  // by rank; each has a link, and no two have the same name and module
    Bytes unreadable;
};

// The graph's labels must still be the shapes.
ScanRoots findScanRoots(const ProcessImage& image, std::span<const FoundHeap> heaps, const BlockIndex& index,
                        const ModuleVariables& modules, PointerGraph& graph);

}  // namespace heapscape::recorder
