// Finds glibc's own variables in an image, without symbols: its arenas and its parameters. Where their fields
// lie is worked out from the ring that the arenas form, so it does not depend on knowing the version.
#pragma once

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder::glibc {

struct Arena {
    Address address;
    Address top;  // the chunk at which it grows
    Bytes systemMemory;
    std::vector<Address> fastBins{};  // the first chunk of each, from 32 bytes up; none since 2.43
    bool isContiguous = true;
};

struct Parameters {
    Address heapStart;  // of the main arena
    Bytes inMappedChunks;
    // All are 0 if their place is unknown.
    Bytes trimThreshold{};
    Bytes topPad{};
    Bytes mmapThreshold{};
    uint64_t arenaMax = 0;
};

struct State {
    std::string path;           // of the C library, or of a static program
    std::vector<Arena> arenas;  // in order of creation, the main one first
    Bytes arenaSize;            // of the structure
    std::optional<Parameters> parameters;
    std::vector<AddressRange> variables;  // where the main arena and the parameters lie
};

// Nothing if glibc's malloc has never been called. Throws BrokenHeap.
std::optional<State> findState(const ProcessImage& image);

// Like "2.36"; empty for a static program.
std::string versionOf(const ProcessImage& image, const std::string& path);

}  // namespace heapscape::recorder::glibc
