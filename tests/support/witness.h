// Runs tests/inspect/programs/witness.c, a busy server that counts every way in which it is disturbed.
#pragma once

#include "tests/support/process.h"

namespace heapscape::testing {

struct Testimony {
    long interruptions = 0;  // system calls that failed with EINTR
    long faults = 0;         // wrong registers, blocks, masks or signals
    long rounds = 0;         // of work
};

class Witness {
public:
    explicit Witness(const std::string& mode = "", int mebibytes = 1);

    std::string pid() const { return std::to_string(process_.pid()); }
    // Throws if it does not answer.
    Testimony ask() const;
    // The state of each of its children, such as 'Z'.
    std::string children() const;

private:
    Scratch folder_;
    Process process_;
};

}  // namespace heapscape::testing
