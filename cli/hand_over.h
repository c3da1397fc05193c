// What `view` and `graph` share. Servers have no Qt, so both hand over to heapscape-viewer.
#pragma once

#include "cli/trace_options.h"

namespace heapscape::cli {

struct PictureOptions {
    std::vector<std::string> files;
    TraceOptions trace;
    std::string output;
    std::string width;
    std::string height;
    std::string colour = "fullness";
    std::string palette = "default";
    std::string theme;
    std::string across;
    bool force = false;

    void declare(Command& command);  // all but the files and the output

    using Values = std::vector<std::pair<std::string, std::string>>;
    // Checks the options and becomes heapscape-viewer, which gets them with `values`. Throws Error.
    [[noreturn]] void handOver(Values values) const;
};

// The decimal form of a number in C notation, as mtrgraph takes them; empty if it is none.
std::string decimal(const std::string& text);

}  // namespace heapscape::cli
