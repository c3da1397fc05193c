// Whoever wants to look into each recorded process once more, as it exits or as the recording stops. An
// exiting process waits for that. Both calls come from the collector's main thread.
#pragma once

#include <functional>
#include <vector>

#include "formats/store/trace_writer.h"

namespace heapscape::recorder {

class LastLook {
public:
    virtual ~LastLook() = default;

    // `now` reads the trace's clock. It does not throw.
    virtual void lookInto(int64_t pid, StreamId stream, bool isExiting,
                          const std::function<Nanoseconds()>& now) = 0;
    // Adds what it saw to the trace, of which all else is committed, and returns the lines that the user
    // should read.
    virtual std::vector<std::string> store(TraceWriter& trace) = 0;
};

}  // namespace heapscape::recorder
