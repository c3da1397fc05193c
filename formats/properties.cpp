#include "formats/properties.h"

#include <algorithm>

#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::property {

std::optional<std::string_view> text(const Properties& properties, std::string_view key) {
    const auto found = properties.find(key);
    if (found == properties.end()) return std::nullopt;
    return found->second;
}

std::optional<uint64_t> number(const Properties& properties, std::string_view key) {
    return parseCount(text(properties, key).value_or(""));
}

RegionSample regionSample(const Properties& stream) {
    if (!stream.contains(kRegions)) return {};
    const uint64_t oneIn = number(stream, kRegions).value_or(0);
    const std::optional<uint64_t> seed = number(stream, kRegionSeed);
    if (!RegionSample::isValid(oneIn) || !seed) throw Damage("its choice of regions cannot be read");
    return {oneIn, *seed};
}

void setRegionSample(Properties& stream, RegionSample sample) {
    if (sample.isWhole()) return;
    stream[kRegions] = std::to_string(sample.oneIn());
    stream[kRegionSeed] = std::to_string(sample.seed());
}

std::optional<std::string> aboutWaiting(Nanoseconds waited, Nanoseconds run, StackMode stacks,
                                        uint64_t regions) {
    if (waited < milliseconds(100) || raw(waited) < raw(run) / 1000) return std::nullopt;
    std::string remedy = "Leave a core free for the recorder";
    if (stacks == StackMode::All) {
        remedy += ", or take fewer stacks with --stacks sampled";
    } else if (regions < RegionSample::kMostOneIn) {
        remedy += ", or record less of the heap with --regions " +
                  std::to_string(std::clamp<uint64_t>(4 * regions, 16, RegionSample::kMostOneIn));
    }
    return "The program's threads waited for the recorder, " + formatDuration(waited) + " in all during " +
           formatDuration(run) + ", so it ran slower than it would have. " + remedy + ".";
}

std::string programName(const StreamInfo& stream) {
    std::string path = stream.command.empty() ? "" : stream.command.front();
    if (path.find(' ') != std::string::npos) path = text(stream.properties, kExecutable).value_or(path);
    return path.substr(path.rfind('/') + 1);
}

void addWarning(Properties& properties, std::string_view sentence) {
    const std::string line = printable(sentence);
    if (std::ranges::count(warnings(properties), line) == 0) properties[kWarnings] += line + '\n';
}

std::vector<std::string> warnings(const Properties& properties) {
    return split(text(properties, kWarnings).value_or(""), '\n');
}

}  // namespace heapscape::property
