#include "formats/export/tables.h"

#include "formats/text.h"

namespace heapscape::exporting {

std::string commandLine(const StreamInfo& stream) {
    std::string line;
    for (const std::string& word : stream.command) line += (line.empty() ? "" : " ") + word;
    return line.empty() ? "(unknown)" : printable(line);
}

std::string programName(const StreamInfo& stream) {
    const std::string path = stream.command.empty() ? "" : stream.command.front();
    const std::string name = path.substr(path.rfind('/') + 1);
    return name.empty() ? "program" : printable(name);
}

}  // namespace heapscape::exporting
