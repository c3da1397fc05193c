#include "formats/store/snapshot.h"

#include <memory>

#include "cli/subcommands.h"

namespace heapscape::cli {

void declareSnapshot(Command& command) {
    struct Arguments {
        std::string trace;
        std::string output;
        bool force = false;
    };
    const auto arguments = std::make_shared<Arguments>();
    command.describe("Make one copyable file of a running or killed recording",
                     "heapscape snapshot app.heapscape -o app-now.heapscape");
    command.argument("FILE", arguments->trace, "The trace");
    command.requiredOption("-o,--output", "OUT", arguments->output, "The copy");
    command.flag("--force", arguments->force, "Replace the copy if it exists");
    command.action([arguments] {
        writeSnapshot(arguments->trace, arguments->output, Overwrite{arguments->force});
        return kSuccess;
    });
}

}  // namespace heapscape::cli
