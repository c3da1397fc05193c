#include <memory>

#include "cli/subcommands.h"
#include "formats/error.h"
#include "formats/store/trace_reader.h"
#include "recorder/collector/listener.h"

namespace heapscape::cli {

void declareStop(Command& command) {
    const auto trace = std::make_shared<std::string>();
    command.describe("End a recording and leave its program running", "heapscape stop app.heapscape");
    command.argument("FILE", *trace, "The trace that it is writing");
    command.action([trace] {
        recorder::sendRequest(*trace, probe::Request::Stop);
        const Nanoseconds deadline = probe::monotonicTime() + milliseconds(60'000);
        while (TraceReader(*trace).isBeingWritten()) {
            if (probe::monotonicTime() > deadline) {
                throw Error(*trace, "its collector has not closed it after a minute",
                            "see whether that is stopped or out of disk");
            }
            usleep(50'000);
        }
        return kSuccess;
    });
}

}  // namespace heapscape::cli
