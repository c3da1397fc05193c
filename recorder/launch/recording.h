// What every recording does, whether it starts its program or attaches to it.
#pragma once

#include "recorder/collector/collector.h"
#include "recorder/launch/record.h"

namespace heapscape::recorder {

// Without the socket and the processes' ids. An exit waits only for a last look.
probe::Settings settingsFor(const RecordOptions& options);
// Call it before there are threads.
void prepareForManyProcesses();
// Says the warnings, and then what was recorded.
void reportRecording(const RecordOptions& options, const std::filesystem::path& output,
                     const RecordSummary& summary);

}  // namespace heapscape::recorder
