// A core's notes have only 80 bytes of the command line. All of it, and the environment, are on the first
// thread's stack, where the kernel laid out: argc, the arguments, the environment, the auxiliary vector.
#pragma once

#include "recorder/inspect/core_contents.h"

namespace heapscape::recorder {

struct CoreCommand {
    std::vector<std::string> arguments{};
    std::vector<std::string> allocatorSettings{};
};

// Nothing if the stack is missing or has been overwritten.
std::optional<CoreCommand> findCommand(const CoreContents& core, const ProcessImage& image);

}  // namespace heapscape::recorder
