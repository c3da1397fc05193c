// What the benchmarks of recording share: the programs, and a recording that must be whole.
#pragma once

#include "formats/stream.h"
#include "tests/bench/bench.h"

namespace heapscape::bench {

struct CostedProgram {
    std::string name;
    bool leavesACore = true;
    testing::Words command{};  // empty for one of tests/bench/workloads

    testing::Words behind(const testing::Words& wrapper) const;
};

// The workloads, the shell loop, and two programs of two busy threads.
const std::vector<CostedProgram>& costedPrograms();

testing::Words recordTo(const std::string& trace, const testing::Words& flags = {});
// Throws unless the trace's first stream has every event.
StreamInfo losslessStream(const std::string& trace);

}  // namespace heapscape::bench
