// Reads /tmp/perf-PID.map, in which a compiler at run time names its code, a piece to a line:
//
//     7f3a5c004b40 1a8 JS:*handle /srv/app.js:12:16
//
// Anyone can write to /tmp, so the file counts only if it is a regular one of the process's user, or of root,
// and no older than the process. Its lines are untrusted text, and those that make no sense are passed over.
#pragma once

#include <functional>

#include "formats/languages.h"
#include "formats/stacks.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

class PerfMap {
public:
    enum class Kind {
        Log,   // a line is added as each piece is made
        Dump,  // the whole file is written anew, with the pieces that exist then
    };
    using Visit = std::function<void(AddressRange code, std::string_view name)>;

    // Make it while the process lives: its /tmp and its pid may be others than ours.
    PerfMap(int64_t pid, Kind kind);

    // Visits what has been written since the last call, up to a limit. Returns whether there was any.
    bool readOn(const Visit& visit);
    // Of the last change that has been read, in Unix time.
    Nanoseconds writtenAt() const { return writtenAt_; }

private:
    const Kind kind_;
    Descriptor folder_;
    std::string name_;
    uid_t user_;
    Nanoseconds startedAt_;

    Nanoseconds writtenAt_;
    off_t position_ = 0;
    std::string unfinished_;  // the start of a line
};

// A name as V8 or the JVM writes it. A JavaScript line is where the function begins.
SourceLine parseGeneratedName(std::string_view name, Language language);

}  // namespace heapscape::recorder
