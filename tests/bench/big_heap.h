// A running process with so many million blocks, which notices when it is made to stand still.
#pragma once

#include <csignal>
#include <stdexcept>

#include "tests/bench/bench.h"

namespace heapscape::bench {

class BigHeap {
public:
    BigHeap(const std::string& millions, const testing::Words& environment)
        : process_({testing::buildPath("tests/bench-big_heap"), millions},
                   {.environment = environment, .timeoutSeconds = 3600}) {
        if (!testing::eventually([&] { return process_.outputSoFar() == "ready\n"; }, 300))
            throw std::runtime_error("the heap was not made");
    }

    std::string pid() const { return std::to_string(process_.pid()); }
    // By its own clock, in ms, since the last call.
    double longestStandstill() const {
        const size_t before = process_.outputSoFar().size();
        kill(process_.pid(), SIGUSR1);
        testing::eventually([&] { return process_.outputSoFar().size() > before; });
        return std::stod(process_.outputSoFar().substr(before));
    }

private:
    testing::Process process_;
};

}  // namespace heapscape::bench
