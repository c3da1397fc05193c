// The text of --help, from the subcommands' declarations. The man pages mark up the same usage lines.
#pragma once

#include "cli/command.h"

namespace heapscape::cli {

std::string overviewHelp(const std::vector<Command>& commands);
std::string helpOf(const Command& command);

// How to write what is typed as it stands, and what the user replaces.
struct Fonts {
    std::string (*literal)(const std::string&);
    std::string (*placeholder)(const std::string&);
};

std::string usageOf(const Parameter& parameter, const Fonts& fonts);  // "-o, --output FILE"
std::string synopsisOf(const Command& command, const Fonts& fonts);   // with what is required
std::string defaultOf(const Parameter& parameter);                    // empty if there is none

}  // namespace heapscape::cli
