#include "recorder/collector/image_description.h"

#include <fmt/format.h>

#include <cstring>

#include "formats/properties.h"
#include "formats/secrets.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

template <size_t Size>
std::string textOf(const char (&field)[Size]) {
    const size_t length = strnlen(field, Size);
    return std::string(field, length) + (length == Size ? "…" : "");
}

// LD_PRELOAD may have named the library through a link, which means nothing on another machine.
std::string allocatorPath(const probe::Description& description, const std::filesystem::path& chosenLibrary) {
    const std::string path = textOf(description.allocatorPath);
    std::error_code ignored;
    return equivalent(chosenLibrary, path, ignored) ? chosenLibrary.string() : path;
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
            "{} still go to {} while malloc goes to {}, so their blocks, statistics and tuning concern "
            "another "
            "heap, which is not recorded; build the program without that library to compare allocators.",
            textOf(description.extensionNames), other, stream.allocator));
    }
}

}  // namespace

void withdrawBypassWarning(Properties& stream, const std::string& module) {
    const std::vector<std::string> all = property::warnings(stream);
    stream.erase(property::kWarnings);
    const std::string name = printable(module);
    for (const std::string& sentence : all) {
        if (!sentence.starts_with(name + " has its own malloc") &&
            sentence.find(" still go to " + name + " while ") == std::string::npos)
            property::addWarning(stream, sentence);
    }
}

StreamInfo describeImage(const probe::Description& description, const probe::Settings& settings,
                         const std::filesystem::path& chosenLibrary) {
    const auto toStore = [&](std::vector<std::string> words) {
        return settings.keepsSecrets != 0 ? words : withoutSecrets(std::move(words));
    };
    StreamInfo stream;
    const uint64_t commandBytes = description.commandBytes;
    stream.command = toStore(
        split({description.command, std::min<size_t>(commandBytes, sizeof description.command)}, '\0'));
    if (commandBytes > sizeof description.command) stream.command.back() += "…";
    stream.allocator = textOf(description.allocator);
    if (stream.allocator.empty()) stream.allocator = allocatorPath(description, chosenLibrary);
    std::string variables;
    for (const std::string& line : toStore(split(textOf(description.settings), '\n')))
        variables += line + '\n';
    if (const uint64_t count = description.settingsLeftOut; count != 0) {
        property::addWarning(
            stream.properties,
            fmt::format(
                "{} of the allocator's environment variables did not fit in the {} bytes that are stored, "
                "so a replay lacks them; give them with --allocator.",
                count, sizeof description.settings));
    }
    const std::pair<const char*, std::string> facts[] = {
        {property::kExecutable, textOf(description.executable)},
        {property::kAllocatorPath, allocatorPath(description, chosenLibrary)},
        {property::kAllocatorVersion, textOf(description.version)},
        {property::kAllocatorSettings, variables},
        {property::kAllocatorPrefix, textOf(description.prefix)},
        {property::kLinkedIn, textOf(description.linkedIn)},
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
        stream.properties[property::kSamplePeriod] = std::to_string(probe::kStackRate.period);
        stream.properties[property::kSampleBias] = std::to_string(probe::kStackRate.bias);
    }
    property::setRegionSample(stream.properties, {settings.regions, settings.regionSeed});
    warnOfBypasses(description, chosenLibrary, stream);
    return stream;
}

}  // namespace heapscape::recorder
