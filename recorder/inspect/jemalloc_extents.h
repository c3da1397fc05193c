// jemalloc's extents, read from the radix tree that leads from a page to its extent's record.
//
// The tree's root is a global array, and its shape depends on the build's page size and address width. So
// each variable that points into the base blocks is tried as an entry of the root, under each shape, until
// the way down ends at a record whose own address spells that way.
#pragma once

#include "recorder/inspect/jemalloc_build.h"

namespace heapscape::recorder {

struct JemallocExtent {
    AddressRange pages;
    Address firstBlock{};
    Bytes blockSize{};
    size_t bitsAt = 0;        // in JemallocExtents::held
    uint32_t blockCount = 0;  // 0 if it is dirty, muzzy or retained
    ArenaId arena = ArenaId::None;
    uint8_t sizeClass = 0;
    bool isInHugePage = false;
};

struct JemallocExtents {
    JemallocBuild build;
    Address firstBase;                  // arena 0 lies there
    std::vector<JemallocExtent> all{};  // in order of address, and apart
    std::vector<uint64_t> held{};       // a bit for each block that has left its arena

    struct Place {
        JemallocExtent* extent;
        uint64_t* word;
        uint64_t bit;
        Address block;
    };
    // Of the block around the address, held or not.
    std::optional<Place> find(Address address);
};

// One for each tree in the module: none, or one unless jemalloc was linked in twice. Throws BrokenHeap.
std::vector<JemallocExtents> readJemallocExtents(const ProcessImage& image, const ImageModule& module,
                                                 const JemallocBases& bases, Disagreements& disagreements,
                                                 StepBudget& budget);

}  // namespace heapscape::recorder
