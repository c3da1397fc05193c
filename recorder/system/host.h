// What a trace keeps of the machine and the cgroup, so that it can be understood and replayed elsewhere.
#pragma once

#include <string>

#include "formats/stream.h"

namespace heapscape::recorder {

std::string hostName();
Properties describeHost();
std::vector<uint32_t> allowedProcessors();
// Whether the kernel itself keeps time by the cycle counter, and so has found it to agree across processors.
bool kernelTrustsCycleCounter();
// Whether it has /proc/PID/pagemap, as gVisor has not.
bool kernelShowsPages();

// The memory controller of the cgroup that the collector and the program start in, version 1 or 2.
class CgroupWatch {
public:
    // `membership` is the text of /proc/PID/cgroup, and `root` is where cgroups are mounted.
    CgroupWatch(const std::string& membership, const std::string& root);

    // Empty where there is no such controller.
    Properties read();
    // What more it could be charged before the kernel must kill, under the tightest of its limits. None
    // without one.
    std::optional<Bytes> room() const;
    // Whether the path in `membership` was found.
    bool isFound() const { return isFound_; }

private:
    std::optional<uint64_t> oomKills() const;
    uint64_t limitOf(const std::string& folder) const;
    std::optional<uint64_t> usageOf(const std::string& folder) const;

    bool isVersion1_ = false;
    bool isFound_ = false;
    std::string mount_;
    std::string folder_;
    uint64_t peak_ = 0;
    uint64_t oomKillsAtStart_ = 0;
};

}  // namespace heapscape::recorder
