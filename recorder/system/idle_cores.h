// How many of the cores that this process may use have lately had nothing to do. Any thread may ask.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "formats/types.h"

namespace heapscape::recorder {

// Added up over some processors, in the kernel's ticks.
struct ProcessorTimes {
    uint64_t idle = 0;
    uint64_t total = 0;

    // From the text of /proc/stat.
    static ProcessorTimes parse(const std::string& statistics, const std::vector<uint32_t>& processors);
};

class IdleCores {
public:
    IdleCores();

    // Nothing until it has been asked for a fifth of a second, or where the kernel keeps no such figures.
    std::optional<double> at(Nanoseconds now);

private:
    const std::vector<uint32_t> processors_;
    std::mutex mutex_;  // guards the rest
    std::optional<Nanoseconds> readAt_;
    ProcessorTimes times_;
    std::optional<double> idle_;
};

}  // namespace heapscape::recorder
