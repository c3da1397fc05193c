// Runs real programs for tests and benchmarks, each in its own process group and under a time limit.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/paths.h"

namespace heapscape::testing {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct RunOptions {
    Words environment{};  // NAME=VALUE, added to ours
    std::string input{};
    std::string directory{};
    double timeoutSeconds = 120;
};

struct Outcome {
    int status = -1;  // 128 plus the signal, if one killed it
    int signal = 0;
    bool timedOut = false;
    std::string out;
    std::string err;
    double seconds = 0;
    double cpuSeconds = 0;     // with the children that it waited for
    long peakResidentKiB = 0;  // of the largest among those, and never less than ours at the start
};

class Process {
public:
    explicit Process(const Words& command, const RunOptions& options = {});
    ~Process();  // kills what is left of the group
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    pid_t pid() const { return pid_; }
    std::string outputSoFar() const { return readFile(files_ / "out"); }
    Outcome wait();

private:
    Scratch files_;
    pid_t pid_;
    double started_;
    double timeoutSeconds_;
};

Outcome run(const Words& command, const RunOptions& options = {});
// Runs the built `heapscape`, with its cache in the build tree.
Outcome heapscape(const Words& arguments, RunOptions options = {});
bool isInstalled(const std::string& program);

double secondsNow();
// Polls until the condition holds; false if it does not in time.
bool eventually(const std::function<bool()>& condition, double timeoutSeconds = 60);

}  // namespace heapscape::testing
