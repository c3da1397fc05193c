// A synthetic trace of any length, for measuring how the readers scale. Four threads with an arena each
// fill the heap and then hold it level: nine frees in ten are of a recent block, and the rest at random.
// It has a clock, sampled stacks and page samples, as a recording does.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace heapscape::bench {

struct TraceScale {
    uint64_t events = 0;
    uint64_t liveBlocks = 0;
};

constexpr TraceScale kFullScale{500'000'000, 5'000'000};
constexpr TraceScale kTenthScale{50'000'000, 500'000};

// The path of such a trace in the build tree. Writing it takes about a minute at full scale, so it is
// kept for the next run; delete build/bench-traces to get the space back.
std::string largeTrace(TraceScale scale);

// Writes one as a recorder would, and calls `look` whenever it has grown to one of these lengths.
void growLargeTrace(const std::string& path, TraceScale scale, const std::vector<uint64_t>& lengths,
                    const std::function<void(uint64_t length)>& look);

}  // namespace heapscape::bench
