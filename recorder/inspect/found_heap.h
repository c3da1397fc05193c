// What a walker finds in an image: one allocator's blocks and memory. There is one walker, in one file, for
// each allocator. It needs no symbols, checks the layout that it assumes against the allocator's own
// invariants, and ends in time and memory proportional to the image, whatever that holds.
#pragma once

#include <map>

#include "formats/error.h"
#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

// A block that the program holds. What it asked for is not known, only what it got.
class FoundBlock {
public:
    FoundBlock() = default;
    FoundBlock(Address at, Bytes usable, ArenaId arena)
        : address(at), sizeAndArena_(raw(usable) << 16 | raw(arena)) {}

    Address address{};
    Bytes usable() const { return Bytes{sizeAndArena_ >> 16}; }
    ArenaId arena() const { return static_cast<ArenaId>(sizeAndArena_ & 0xffff); }
    AddressRange range() const { return {address, address + usable()}; }
    bool operator==(const FoundBlock&) const = default;

private:
    uint64_t sizeAndArena_ = 0;
};

// Memory from which the allocator serves blocks, used or not.
struct FoundRegion {
    AddressRange range;
    ArenaId arena = ArenaId::None;
    bool holdsTop = false;  // its arena grows and shrinks at its end
};

struct FoundHeap {
    std::string allocator{};  // as formats/allocators.h names it
    std::string version{};    // empty if unknown
    std::string prefix{};     // of its names, such as "_rjem_"
    std::string path{};       // of the module that holds the allocator
    // Each of these three is in order of address, and its entries do not overlap.
    std::vector<FoundBlock> blocks{};
    std::vector<FoundRegion> regions{};
    // Where the allocator keeps its own state, outside the regions. A pointer from there keeps nothing alive.
    std::vector<AddressRange> tables{};
    // Freed by the program but held in a cache, and so not among `blocks`.
    uint64_t cachedBlocks = 0;
    Bytes cachedBytes{};
    // Those that it has in force, however they were set, by their names in formats/allocators.h.
    std::map<std::string, std::string> options{};
    Bytes movedThreshold{};               // to which glibc has raised its mmap threshold by itself; else 0
    std::vector<std::string> warnings{};  // sentences on what may be missing or miscounted
};

// The allocator is there, but fails a check. The message says which, as a clause: "the chunk at 0x… has size
// 0".
class BrokenHeap : public Error {
public:
    using Error::Error;
};

// Nothing if the process does not have the allocator. Throws BrokenHeap.
using Walker = std::optional<FoundHeap> (*)(const ProcessImage& image);

}  // namespace heapscape::recorder
