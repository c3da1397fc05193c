#include "cli/hand_over.h"
#include "cli/subcommands.h"
#include "formats/error.h"

namespace heapscape::cli {
namespace {

struct GraphOptions {
    PictureOptions picture;
    std::string from;
    std::string to;
    std::string minAddress;
    std::string maxAddress;
    bool noLegend = false;
};

std::string formatOf(const std::string& output) {
    std::string ending = std::filesystem::path(output).extension();
    for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (ending == ".png" || ending == ".svg" || ending == ".html") return ending.substr(1);
    throw Error(output, "its name does not say what to write", "end it in .png, .svg or .html");
}

std::string address(const std::string& text) {
    if (text.empty() || !decimal(text).empty()) return decimal(text);
    throw Error(text, "it is no address", "write it like 0x7f3a2c000000");
}

std::string instant(const std::string& text) {
    return decimal(text).empty() ? text : decimal(text);
}

}  // namespace

void declareGraph(Command& command) {
    const auto options = std::make_shared<GraphOptions>();
    PictureOptions& picture = options->picture;
    picture.width = "1280";
    picture.height = "1024";
    picture.theme = "dark";
    command.describe("Draw the address map of a trace, or of two side by side, with no display",
                     "heapscape graph app.heapscape -o app.png\n"
                     "heapscape graph app.heapscape -o late.svg --from 30s --colour site\n"
                     "heapscape graph glibc.heapscape jemalloc.heapscape -o both.html");
    command.arguments("FILE", picture.files, 1, 2, "One trace, or two");
    command.requiredOption("-o,--output", "OUT", picture.output,
                           "A .png, an .svg, or an .html page with the report as well");
    command.option("-e,--from", "WHEN", options->from,
                   "Start at this event, time (12.5s), mark:NAME or peak");
    command.option("-E,--to", "WHEN", options->to, "Stop before this");
    command.option("-m,--min-address", "ADDRESS", options->minAddress, "Leave out what lies below");
    command.option("-M,--max-address", "ADDRESS", options->maxAddress, "Leave out what lies above");
    command.flag("-l,--no-legend", options->noLegend, "Draw the map alone, from edge to edge");
    picture.declare(command);
    command.action([options]() -> int {
        options->picture.handOver({{"command", "graph"},
                                   {"format", formatOf(options->picture.output)},
                                   {"from", instant(options->from)},
                                   {"to", instant(options->to)},
                                   {"min-address", address(options->minAddress)},
                                   {"max-address", address(options->maxAddress)},
                                   {"no-legend", options->noLegend ? "yes" : ""}});
    });
}

}  // namespace heapscape::cli
