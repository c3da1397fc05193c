// The man pages and shell completions, written at build time from the subcommands' own declarations.
#pragma once

#include "cli/command.h"

namespace heapscape::cli {

std::string overviewManPage(const std::vector<Command>& commands);
std::string manPage(const Command& command);

std::string bashCompletion(const std::vector<Command>& commands);
std::string zshCompletion(const std::vector<Command>& commands);

}  // namespace heapscape::cli
