#include "formats/export/tables.h"

#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::exporting {

std::string commandLine(const StreamInfo& stream) {
    std::string line;
    for (const std::string& word : stream.command) line += (line.empty() ? "" : " ") + word;
    return line.empty() ? "(unknown)" : printable(line);
}

std::string sampleSuffix(const StreamInfo& stream) {
    const RegionSample sample = property::regionSample(stream.properties);
    return sample.isWhole()
               ? ""
               : " (scaled from a sample of one region in " + std::to_string(sample.oneIn()) + ")";
}

std::string programName(const StreamInfo& stream) {
    const std::string name = property::programName(stream);
    return name.empty() ? "program" : printable(name);
}

}  // namespace heapscape::exporting
