#include "cli/hand_over.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "analysis/map/colouring.h"
#include "formats/error.h"
#include "formats/output_file.h"
#include "formats/text.h"

namespace heapscape::cli {
namespace {

constexpr uint64_t kMostPixels = 8192;

std::string pixels(const std::string& option, const std::string& text) {
    const uint64_t count = parseCount(decimal(text)).value_or(0);
    if (count == 0 || count > kMostPixels) {
        throw Error(option + " " + text, "it is no size for a picture",
                    "give 1 to " + std::to_string(kMostPixels) + " pixels");
    }
    return std::to_string(count);
}

}  // namespace

std::string decimal(const std::string& text) {
    char* end = nullptr;
    errno = 0;
    const uint64_t number = std::strtoull(text.c_str(), &end, 0);
    const bool whole =
        !text.empty() && text.front() >= '0' && text.front() <= '9' && *end == '\0' && errno == 0;
    return whole ? std::to_string(number) : "";
}

void PictureOptions::declare(Command& command) {
    command.flag("--force", force, "Replace the picture if it exists");
    command.option("-x,--width", "PIXELS", width, "The width");
    command.option("-y,--height", "PIXELS", height, "The height");
    command.choice("--colour,--color", {map::kColouringNames.begin(), map::kColouringNames.end()}, colour,
                   "What the map's colours show");
    command.choice("--palette", {"default", "mtrgraph"}, palette,
                   "The colours of fullness; the default is safe for colour blindness");
    command.choice("--theme", {"dark", "light"}, theme, "The background");
    command.choice("--across", {"events", "time"}, across,
                   "What the horizontal axis counts; by default events, or time for inspections");
    trace.declareProcess(command);
    trace.declareSites(command);
}

void PictureOptions::handOver(Values values) const {
    const std::string viewer =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() / "heapscape-viewer";
    if (access(viewer.c_str(), X_OK) != 0) {
        throw Error(viewer, "it is missing, so this Heapscape cannot draw",
                    "install the heapscape-viewer package or build with Qt 6, or copy the trace to a machine "
                    "that has it");
    }
    const analysis::StreamChoice choice = trace.choice();
    if (choice.pid) values.emplace_back("pid", std::to_string(*choice.pid));
    if (choice.image) values.emplace_back("image", std::to_string(*choice.image));
    if (!width.empty() || !height.empty()) {
        values.emplace_back("width", pixels("--width", width.empty() ? "1440" : width));
        values.emplace_back("height", pixels("--height", height.empty() ? "900" : height));
    }
    for (const std::string& file : files) {
        std::error_code absent;
        if (std::filesystem::equivalent(file, output, absent))
            throw Error(output, "it is the trace itself", "give the picture another name");
        // A page's report reads its trace a second time.
        const bool isPage = std::ranges::count(values, Values::value_type("format", "html")) != 0;
        if (isPage && (file == "-" || std::filesystem::is_fifo(file, absent)))
            throw Error(file, "a page cannot be made from a pipe", "run `heapscape import` on it first");
        values.emplace_back("file", file);
    }
    // Find out now, and not after the long work, whether the picture can be written.
    if (!output.empty()) OutputFile(output, force ? Overwrite::Yes : Overwrite::No).draft();
    for (const std::string& name : trace.skipFrames) values.emplace_back("skip-frame", name);
    values.insert(values.end(), {{"output", output},
                                 {"force", force ? "yes" : ""},
                                 {"interpreter-frames", trace.showsInterpreter ? "yes" : ""},
                                 {"pool", choice.pool},
                                 {"colour", colour},
                                 {"palette", palette},
                                 {"theme", theme},
                                 {"across", across}});

    std::vector<std::string> words = {viewer};
    for (const auto& [name, value] : values) words.push_back(name + "=" + value);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execv(viewer.c_str(), arguments.data());
    throw Error(viewer, std::strerror(errno), "build or install it again");
}

}  // namespace heapscape::cli
