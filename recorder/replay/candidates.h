// The allocators and settings that could matter for a trace, the likeliest to help first.
#pragma once

#include "recorder/replay/script.h"

namespace heapscape::replay {

struct Candidate {
    std::string allocator;  // as for --allocator
    std::optional<Nanoseconds> purgePeriod{};
};

// Only installed allocators, and not the usual one as it was recorded.
std::vector<Candidate> candidatesFor(const Script& script, const std::string& usual);
bool limitsArenas(const std::string& allocator);

}  // namespace heapscape::replay
