#include <cstdlib>

#include "cli/hand_over.h"
#include "cli/subcommands.h"
#include "formats/error.h"

namespace heapscape::cli {
namespace {

bool hasDisplay() {
    for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"}) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return true;
    }
    return false;
}

int view(const PictureOptions& options) {
    // Someone at a terminal hears of a wrong file there. The window imports a foreign log, with progress.
    for (const std::string& file : options.files) {
        if (!std::filesystem::exists(file) || TraceReader::looksLikeTrace(file)) TraceReader{file};
    }
    if (options.output.empty() && !hasDisplay()) {
        throw Error("view", "there is no display",
                    "use --screenshot OUT.png or `heapscape graph`, or open the trace on a desktop");
    }
    options.handOver({{"command", "view"}, {"at", options.trace.at}});
}

}  // namespace

void declareView(Command& command) {
    const auto options = std::make_shared<PictureOptions>();
    options->trace.at.clear();
    command.describe("Explore a trace in a window, or two side by side",
                     "heapscape view app.heapscape\n"
                     "heapscape view glibc.heapscape jemalloc.heapscape --screenshot both.png");
    command.arguments("FILE", options->files, 0, 2, "One trace, or two; with none, the start page");
    command.option("--screenshot", "OUT.png", options->output,
                   "Write a picture of the window and exit; needs no display");
    options->trace.declareInstant(command);
    options->declare(command);
    command.action([options] { return view(*options); });
}

}  // namespace heapscape::cli
