#include <memory>

#include "cli/subcommands.h"
#include "recorder/collector/listener.h"

namespace heapscape::cli {

void declareStart(Command& command) {
    const auto trace = std::make_shared<std::string>();
    command.describe("Begin a recording that was launched with --paused", "heapscape start app.heapscape");
    command.argument("FILE", *trace, "The trace that it is writing");
    command.action([trace] {
        recorder::sendRequest(*trace, probe::Request::Start);
        return kSuccess;
    });
}

}  // namespace heapscape::cli
