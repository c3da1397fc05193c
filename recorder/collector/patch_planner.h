// Reading code is no job of the collector's, so whoever starts it hands it a planner for linked-in
// allocators.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/types.h"

namespace heapscape::probe {
struct PatchQuestion;
}

namespace heapscape::recorder {

struct LoadedModule;

struct PlannedAllocator {
    struct Patch {
        Address at;
        std::vector<uint8_t> bytes;
    };

    std::string allocator;
    std::string version{};
    std::string prefix{};
    // With neither this nor patches, it is a shared malloc that another has displaced.
    std::string obstacle{};
    bool isLinkedIn = true;
    bool tellsArenas = false;
    bool movesCall = false;
    std::vector<uint8_t> area{};
    std::vector<Patch> patches{};
    Address builtInSettings{};
};

// None if the module has no such allocator. Any thread may call it.
using PatchPlanner =
    std::function<std::optional<PlannedAllocator>(const LoadedModule&, const probe::PatchQuestion&)>;

}  // namespace heapscape::recorder
