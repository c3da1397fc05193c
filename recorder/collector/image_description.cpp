#include "recorder/collector/image_description.h"

#include <fmt/format.h>

#include <cstring>

#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

template <size_t Size>
std::string textOf(const char (&field)[Size]) {
    return {field, strnlen(field, Size)};
}

void warnOfBypasses(const probe::Description& description, const std::filesystem::path& chosenLibrary,
                    StreamInfo& stream) {
    const auto warn = [&](const std::string& sentence) { property::addWarning(stream.properties, sentence); };
    const std::string path = textOf(description.allocatorPath);
    std::error_code ignored;
    if (const std::string owner = textOf(description.mallocOwner); !owner.empty()) {
        warn(fmt::format(
            "{} has its own malloc linked in, so its calls were not recorded; link the allocator as a shared "
            "library, or report its calls through <heapscape/probe.h>.",
            owner));
    } else if (!chosenLibrary.empty() && !path.ends_with("-instrumented.so") &&
               !equivalent(chosenLibrary, path, ignored)) {
        warn(fmt::format("{} did not take over malloc, which was served by {}; check that it exports malloc.",
                         chosenLibrary.string(), path));
    } else if (const std::string other = textOf(description.extensionOwner); !other.empty()) {
        warn(fmt::format(
            "mallctl and mallocx still go to {} while malloc goes to {}, so the program's statistics, tuning "
            "and "
            "mallocx blocks concern another heap; build it without that library to compare allocators.",
            other, stream.allocator));
    }
}

}  // namespace

StreamInfo describeImage(const probe::Description& description, const probe::Settings& settings,
                         const std::filesystem::path& chosenLibrary) {
    StreamInfo stream;
    const uint64_t commandBytes = description.commandBytes;
    stream.command =
        split({description.command, std::min<size_t>(commandBytes, sizeof description.command)}, '\0');
    if (commandBytes > sizeof description.command) stream.command.back() += "…";
    stream.allocator = textOf(description.allocator);
    if (stream.allocator.empty()) stream.allocator = textOf(description.allocatorPath);
    const std::pair<const char*, std::string> facts[] = {
        {property::kExecutable, textOf(description.executable)},
        {property::kAllocatorPath, textOf(description.allocatorPath)},
        {property::kAllocatorVersion, textOf(description.version)},
        {property::kAllocatorSettings, textOf(description.settings)},
        {property::kArenas, textOf(description.arenas)},
        {property::kMaps, textOf(description.maps)},
    };
    for (const auto& [key, value] : facts) {
        if (!value.empty()) stream.properties[key] = value;
    }
    stream.stacks = settings.stacks == probe::kAllStacks       ? StackMode::All
                    : settings.stacks == probe::kSampledStacks ? StackMode::Sampled
                                                               : StackMode::None;
    if (stream.stacks == StackMode::Sampled) {
        stream.properties[property::kSamplePeriod] = std::to_string(probe::kSamplePeriod);
        stream.properties[property::kSampleBias] = std::to_string(probe::kSampleBias);
    }
    warnOfBypasses(description, chosenLibrary, stream);
    return stream;
}

}  // namespace heapscape::recorder
