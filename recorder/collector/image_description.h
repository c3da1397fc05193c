// Makes a stream's description out of what the probe says of its process, with a warning for each way
// in which the program's allocations can pass the recorder by.
#pragma once

#include <filesystem>

#include "formats/stream.h"
#include "recorder/probe/protocol.h"

namespace heapscape::recorder {

StreamInfo describeImage(const probe::Description& description, const probe::Settings& settings,
                         const std::filesystem::path& chosenLibrary);

// Takes back the warning that the module's allocator goes unrecorded.
void withdrawBypassWarning(Properties& stream, const std::string& module);

}  // namespace heapscape::recorder
