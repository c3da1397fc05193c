// The benchmarks behind `./dev bench`. Each prints Markdown tables, with the peer measured in the same run.
#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"

namespace heapscape::bench {

struct Settings {
    int rounds = 9;  // of interleaved runs, whose median is reported
    // Where a benchmark has several cases, those to run; empty for all.
    std::vector<std::string> only;
    std::filesystem::path keep;  // a folder for the traces on which advice is asked; empty to drop them
    bool recordOnly = false;
    int minutes = 30;  // of a soak

    bool wants(const std::string& name) const;
    // For a case that can also be chosen by the part to which it belongs.
    bool wants(const std::string& name, const std::string& part) const;
};

// Define one at namespace scope to add a benchmark.
struct Benchmark {
    enum class Runs { ByDefault, WhenNamed };
    Benchmark(const char* name, const char* summary, void (*run)(const Settings&),
              Runs runs = Runs::ByDefault);

    const char* name;
    const char* summary;
    void (*run)(const Settings&);
    Runs runs;
};

// The real programs in tests/bench/workloads.
const std::vector<std::string>& workloadNames();
// The command that runs one, with `wrapper` in front of the program.
testing::Words workload(const std::string& name, const testing::Words& wrapper = {});

// Like testing::run, but throws unless the command succeeds.
testing::Outcome mustRun(const testing::Words& command, testing::RunOptions options = {});

std::vector<pid_t> childrenOf(pid_t pid);

double median(std::vector<double> values);
double geometricMean(const std::vector<double>& values);

// The first row is the heading.
void printTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace heapscape::bench
