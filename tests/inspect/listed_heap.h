// Runs programs/listed_heap.c, whose own list of its blocks is the oracle for a walker.
#pragma once

#include "recorder/inspect/found_heap.h"
#include "tests/support/process.h"

namespace heapscape::testing {

struct ListedOptions {
    std::string program = "listed_heap";  // in the build tree, or a path
    Words environment{};
    size_t blocks = 20'000;
    Words moreArguments{};
};

class ListedHeap {
public:
    // Returns once the program waits.
    explicit ListedHeap(const ListedOptions& options = {});

    pid_t pid() const { return process_.pid(); }
    const Words& command() const { return command_; }
    // In order of address.
    std::vector<AddressRange> blocks() const;

    // The path of a core that gcore writes.
    std::string coreByGdb() const;
    // Ends the program. Empty if the kernel sends its cores elsewhere.
    std::string coreByKernel();

private:
    Scratch folder_;
    Words command_;
    Process process_;
};

}  // namespace heapscape::testing
