// `heapscape inspect`: from a process, a tree of them or a core file to a trace, once or at intervals.
#pragma once

#include <filesystem>

#include "formats/output_file.h"
#include "recorder/inspect/inspection.h"

namespace heapscape::recorder {

struct InspectorOptions {
    InspectOptions inspection{};
    std::filesystem::path output{};
    Overwrite overwrite = Overwrite::No;
    bool wantsTree = false;
    // It then goes on until the process exits, `duration` is over, or SIGINT, SIGTERM or SIGHUP comes.
    std::optional<Nanoseconds> every{};
    std::optional<Nanoseconds> duration{};
    std::function<void(const std::string&)> say{};  // what each inspection did
};

// Both throw Error, and then leave no file unless it has an inspection.
void inspectRunning(int64_t pid, const InspectorOptions& options);
void inspectCore(const std::string& path, const InspectorOptions& options);

}  // namespace heapscape::recorder
