// Runs a program under the recorder.
//
// Ordinarily this process becomes the collector and the program is its child. With `inPlace` the program
// takes over this process, and the collector is a detached one. Either way the output is checked before
// the program starts, and is replaced only once the program has started.
#pragma once

#include <functional>
#include <optional>

#include "formats/output_file.h"
#include "formats/stream.h"
#include "recorder/collector/last_look.h"
#include "recorder/collector/patch_planner.h"
#include "recorder/launch/allocator_choice.h"
#include "recorder/probe/protocol.h"

namespace heapscape::recorder {

// Nothing can be preloaded into these, so a later layer has to copy a probe in.
struct StaticPrograms {
    using Say = std::function<void(const std::string&)>;

    // Throws Error if the file cannot be recorded.
    void (*require)(const std::string& program) = nullptr;
    // For a process that execs it once `letGo` is called. Throws Error.
    void (*implant)(int64_t pid, const probe::Settings& settings,
                    const std::function<void()>& letGo) = nullptr;
    // For the processes that outlive the recording.
    void (*release)(const std::vector<int64_t>& pids, const Say& say) = nullptr;
};

struct RecordOptions {
    std::vector<std::string> command;
    std::string output;  // a pattern; see expandOutputPattern
    Overwrite overwrite = Overwrite::No;
    AllocatorChoice allocator;
    StackMode stacks = StackMode::Sampled;
    uint64_t regions = 1;  // one in so many is recorded
    bool follow = true;
    bool inPlace = false;
    bool bestEffort = false;
    bool paused = false;
    bool keepSecrets = false;
    std::optional<Bytes> keep;
    std::optional<Nanoseconds> duration;
    Nanoseconds maxWait = milliseconds(2000);
    LastLook* lastLook = nullptr;
    PatchPlanner planner;  // for allocators that are linked in
    StaticPrograms staticPrograms;
    // Takes each line that the user should read.
    std::function<void(const std::string&)> say;
};

// Returns the program's wait status once the trace is complete. Throws Error only before the program has
// started. The caller must have no other threads.
int record(const RecordOptions& options);
// Replaces this process with the program, unrecorded. Throws CannotRun.
[[noreturn]] void runUnrecorded(const RecordOptions& options);

// %p is the pid, %t the time in UTC, %h the host, %n the program's name and %% a percent sign.
std::string expandOutputPattern(const std::string& pattern, const std::string& program, int64_t pid,
                                time_t time);

}  // namespace heapscape::recorder
